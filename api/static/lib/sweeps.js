// What several pages say about a sweep and its trials.
import { count, dotted, figure, label, percent, plural } from "./format.js";
import { hasEnded, nameOf, readableUri, shortName } from "./jobs.js";

export const SWEEPS_LINK = "#/sweeps";
export const sweepLink = (id) => `${SWEEPS_LINK}/${id}`;
export const sweepName = ({ spec }) => spec.name ?? nameOf({ spec: spec.job });
export const trialName = (trial) => `Trial ${trial.number}`;
export const winnerOf = (sweep) => sweep.trials.find((trial) => trial.job_id === sweep.best_job_id);
export const rungName = (share) => (share < 1 ? `At ${percent(share)}` : "At the end");
export const searchedName = (field) => label(field.split(".").at(-1));

/** A sweep's end cancels all the trials that are left, which says nothing of them. */
export const isLost = ({ state }, sweep) => state === "failed" || (state === "cancelled" && !hasEnded(sweep));

export function standingOf(trial, sweep) {
  if (trial.job_id === sweep.best_job_id) return "winner";
  if (trial.pruned) return "pruned";
  return { paused: "waiting", succeeded: "finalist" }[trial.state] ?? trial.state;
}

/** Orders trials by their scores at a rung, the best first, and those without one last. */
export function byScoreAt(rung, { metric }) {
  const sign = metric?.higher_is_better ? -1 : 1;
  return ({ scores: { [rung]: a } }, { scores: { [rung]: b } }) =>
    a == null || b == null ? (a == null) - (b == null) : sign * (a - b);
}

/** Scores at different rungs say nothing of each other, so those that got further come first. */
export function ranked(sweep) {
  const isWinner = (trial) => trial.job_id === sweep.best_job_id;
  const hasFailed = (trial) => isLost(trial, sweep);
  return sweep.trials.toSorted((a, b) =>
    isWinner(b) - isWinner(a) || hasFailed(a) - hasFailed(b) || b.scores.length - a.scores.length
    || byScoreAt(a.scores.length - 1, sweep)(a, b));
}

/** A model is given in full only where another in `space` has the same short name. */
export function valueText(field, value, space = []) {
  if (value == null) return "automatic";
  if (field === "model") {
    const isShared = space.some((other) => other !== value && shortName(other) === shortName(value));
    return isShared ? readableUri(value) : shortName(value);
  }
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : figure(value);
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** The value in full, where `valueText` has shortened it. */
export const exactText = (value) => (typeof value === "string" ? readableUri(value) : JSON.stringify(value));

/** A trial counts as far as its last rung, and in full once it is pruned or has ended. */
export function shareDecided({ trials, rungs, planned_trials }) {
  if (!rungs.length || !trials.some((trial) => trial.steps)) return null;
  const shares = trials.map((trial) => (trial.pruned || hasEnded(trial) ? 1 : (rungs[trial.scores.length - 1] ?? 0)));
  return shares.reduce((sum, share) => sum + share, 0) / planned_trials;
}

/** Such as "12 trials · 2 running · 6 pruned". */
export function tally(sweep) {
  const groups = Map.groupBy(sweep.trials, (trial) => standingOf(trial, sweep));
  const parts = ["validating", "running", "queued", "waiting", "pruned", "failed", "cancelled"]
    .filter((standing) => groups.has(standing))
    .map((standing) => `${count(groups.get(standing).length)} ${standing}`);
  const unstarted = sweep.planned_trials - sweep.trials.length;
  return dotted(plural(sweep.planned_trials, "trial"), ...parts,
    unstarted > 0 && `${count(unstarted)} ${hasEnded(sweep) ? "not run" : "to come"}`);
}
