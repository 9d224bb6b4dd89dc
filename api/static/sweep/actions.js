// The buttons beside a sweep's name, and the link that trains a trial's settings again.
import { request } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { hasEnded } from "../lib/jobs.js";
import { mayChange } from "../parts/subject.js";
import { button, confirmed } from "../parts/widgets.js";

export function actions(sweep, caller, act, leaveAfter) {
  const action = (text, change, attributes) =>
    mayChange(caller, sweep) && button(text, () => act(() => change(sweep, leaveAfter)), { id: change.name, ...attributes });
  return [
    hasEnded(sweep) ? action("Delete", remove, { class: "quiet" }) : action("Cancel", cancel),
    caller.role !== "viewer" && el("a.button", { id: "again", href: `#/new?sweep=${sweep.id}` }, "Search again with changes"),
  ];
}

export const trainAgain = (trial, caller, text, attributes) =>
  caller.role !== "viewer" && el("a", { href: `#/new?from=${trial.job_id}`, ...attributes }, text);

async function cancel(sweep) {
  const consequence = el("p", "Its trials stop, and it has no winner. A cancelled sweep cannot be resumed.");
  if (await confirmed("Cancel this sweep?", consequence, "Cancel sweep")) {
    await request("POST", `sweeps/${sweep.id}/cancel`);
  }
}

async function remove(sweep, leaveAfter) {
  const consequence = el("p", "All its trials go with it, and so does the winner's model. This cannot be undone.");
  if (await confirmed("Delete this sweep?", consequence, "Delete sweep")) {
    await leaveAfter(() => request("DELETE", `sweeps/${sweep.id}`));
  }
}
