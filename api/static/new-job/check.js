// "Check data": a job that only validates, and is deleted once it has answered.
import { ApiError, get, request } from "../lib/api.js";
import { hasEnded } from "../lib/jobs.js";
import { keepFresh } from "../lib/polling.js";

/** Resolves to the ended job. `onProgress` gets it until then. */
export async function checkData(spec, onProgress, signal) {
  const body = { ...spec, validate_only: true, webhook_url: undefined };
  // Not stopped by `signal`: without the answer, there would be no id to delete.
  let job = await request("POST", "jobs", { body });
  const ended = new AbortController();
  const done = AbortSignal.any([signal, ended.signal]);
  keepFresh(done, async () => {
    try {
      job = await get(`jobs/${job.id}`, {}, done);
    } catch (error) {
      if (error.status !== 404) throw error;
      job = { ...job, state: "cancelled" };
    }
    if (hasEnded(job)) ended.abort();
    else onProgress(job);
    return 0.5;
  });
  if (!done.aborted) await new Promise((resolve) => done.addEventListener("abort", resolve));
  discard(job);
  signal.throwIfAborted();
  return job;
}

async function discard(job) {
  try {
    if (!hasEnded(job)) await request("POST", `jobs/${job.id}/cancel`);
    await request("DELETE", `jobs/${job.id}`);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error; // A check that stays is listed only on request.
  }
}
