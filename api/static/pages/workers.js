// Each worker's devices: what runs on them, and how busy they are.
import { get, request } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { ago, count, dotted, memory, percent } from "../lib/format.js";
import { jobLink, nameOf } from "../lib/jobs.js";
import { keepFresh } from "../lib/polling.js";
import { badge, bar, button, emptyState, pageHeading, problem, stat } from "../parts/widgets.js";

const WITHOUT_A_JOB = {
  free: "Free",
  foreign: "Another program is using it",
  set_aside: "Set aside, after jobs failed on it",
};

export default function workersPage({ signal, caller }) {
  const [notice, list] = [el("div.stack"), el("div.stack")];
  const jobNames = new Map();

  const refresh = keepFresh(signal, async () => {
    const { data: workers } = await get("workers", {}, signal);
    const jobIds = new Set(workers.flatMap((worker) => [...worker.devices.map((device) => device.job_id), ...worker.cpu_job_ids]));
    await Promise.all([...jobIds].filter((id) => id && !jobNames.has(id)).map(learnName));
    redraw(list, workers.length ? [totals(workers), workers.map(workerCard)] : noWorkers());
    return 2;
  });

  async function learnName(id) {
    try {
      jobNames.set(id, nameOf(await get(`jobs/${id}`, {}, signal)));
    } catch (error) {
      if (error.status !== 404) throw error;
      jobNames.set(id, "A deleted job");
    }
  }

  function control(worker, action, text, title) {
    async function act() {
      try {
        await request("POST", `workers/${encodeURIComponent(worker.name)}/${action}`, { signal });
        redraw(notice);
      } catch (error) {
        redraw(notice, problem(error));
      }
      refresh();
    }
    return caller.role === "admin" && button(text, act, { title });
  }

  function workerCard(worker) {
    const isOffline = worker.state === "offline";
    const isHeldBack = worker.drained || worker.devices.some((device) => device.state === "set_aside");
    return el("section.card",
      el("div.heading",
        el("h2", worker.name),
        badge(worker.state),
        el("small", dotted(worker.address !== worker.name && worker.address, isOffline && `last seen ${ago(worker.last_seen_at)}`)),
        el("div.actions",
          isHeldBack && control(worker, "enable", "Enable", "Give it jobs again, on all its devices"),
          !worker.drained && control(worker, "drain", "Drain", "Finish its jobs, and give it no more"),
        ),
      ),
      worker.devices.length
        ? el("div.devices", worker.devices.map((device) => deviceTile(device, isOffline)))
        : el("p.muted", "It has no devices. It checks data, predicts, and runs jobs with 0 GPUs."),
      worker.cpu_job_ids.map((id) => el("p", "Without a device: ", el("a", { href: jobLink(id) }, jobNames.get(id)))),
    );
  }

  function deviceTile({ name, model, state, job_id, utilization, memory_used, memory_total }, isOffline) {
    const gauge = (title, share, text) => el("div.gauge", el("small", title), el("small", text), bar(share, title));
    return el("div.device", { "data-state": state },
      el("div", el("strong", name), " ", el("span.muted", model)),
      job_id
        ? el("a", { href: jobLink(job_id) }, jobNames.get(job_id))
        : el("span.muted", isOffline ? "Offline" : WITHOUT_A_JOB[state]),
      !isOffline && utilization != null && gauge("Use", utilization, percent(utilization)),
      !isOffline && memory_total > 0 && memory_used != null
        && gauge("Memory", memory_used / memory_total, `${memory(memory_used)} of ${memory(memory_total)}`),
    );
  }

  return [pageHeading("Workers"), notice, list];
}

function totals(workers) {
  const up = workers.filter((worker) => worker.state !== "offline");
  const devices = (among, state) =>
    count(among.flatMap((worker) => worker.devices).filter((device) => device.state === state).length);
  return el("div.stats",
    stat("Workers up", `${count(up.length)} of ${count(workers.length)}`),
    stat("Devices in use", devices(up, "assigned")),
    stat("Devices free", devices(up.filter((worker) => worker.state === "online"), "free")),
  );
}

const noWorkers = () =>
  emptyState("No workers yet",
    el("p", "Jobs wait until there is one. On a machine with GPUs, run ", el("code", "hubtune worker"), "."),
    el("p", "It needs the server's database, broker and artifact store."),
  );
