// Keeping a page up to date, and saying so when that is not possible.
import { ApiError } from "./api.js";

const banner = document.querySelector("#away");

export function showAway(error) {
  if (error && !(error instanceof ApiError)) return reportError(error);
  const text = error ? `${error.message} This page may be out of date. Trying again…` : "";
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !error;
}

/**
 * Calls `update` while the tab is in view, one call at a time, until `signal` fires. `update` may
 * return the seconds to wait before the next call. Returns a function that asks for one at once.
 */
export function keepFresh(signal, update) {
  let wake;
  const refresh = () => wake();
  document.addEventListener("visibilitychange", refresh, { signal });

  (async () => {
    while (!signal.aborted) {
      const woken = new Promise((resolve) => (wake = resolve));
      let seconds;
      try {
        if (!document.hidden) seconds = await update();
        showAway(null);
      } catch (error) {
        if (!signal.aborted) showAway(error);
      }
      await Promise.race([woken, sleep(seconds ?? 1)]);
    }
  })();
  return refresh;
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
