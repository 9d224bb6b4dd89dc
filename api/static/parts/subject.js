// What the page of one job and of one sweep share: keeping it fresh, changing it and deleting it.
import { el, redraw } from "../lib/dom.js";
import { keepFresh } from "../lib/polling.js";
import { emptyState, problem } from "./widgets.js";

export const mayChange = (caller, { owner }) =>
  caller.role === "admin" || (caller.role === "member" && caller.name === owner);

/** `act` runs a change, and shows its error in `notice`. `leaveAfter` runs the page's last request. */
export function followSubject(signal, read, listLink) {
  const notice = el("div.stack");
  let reading;
  let isLeaving = false;
  const refresh = keepFresh(signal, () => (isLeaving ? 1 : (reading = read())));

  async function act(change) {
    redraw(notice);
    try {
      await change();
    } catch (error) {
      redraw(notice, problem(error));
    }
    refresh();
  }

  // A read that overlapped a deletion would show "No such job" on the way out.
  async function leaveAfter(lastRequest) {
    isLeaving = true;
    try {
      await Promise.allSettled([reading]);
      await lastRequest();
    } catch (error) {
      isLeaving = false;
      throw error;
    }
    location.hash = listLink;
  }

  return { notice, refresh, act, leaveAfter };
}

export const notFound = (noun, id, listLink) =>
  emptyState(`No such ${noun}`,
    el("p", `There is no ${noun} `, el("code", id), ". It may have been deleted."),
    el("a.button", { href: listLink }, `Go to the ${noun}s`),
  );
