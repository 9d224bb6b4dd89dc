// Jobs and figures in words.
export const count = (number) => number.toLocaleString();
export const figure = (number) => (number == null ? "–" : number.toPrecision(4));
export const title = (job) => job.spec.name ?? job.spec.model;

export function moment(text) {
  return new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

export function status({ state, progress, waiting, result, resolved, error }) {
  if (result) {
    const name = "accuracy" in result.metrics ? "accuracy" : resolved.best_metric;
    return `${name} ${figure(result.metrics[name])}`;
  }
  if (error) return error.code;
  if (waiting) return waiting.reason;
  if (!progress || !["validating", "running"].includes(state)) return "";
  const steps = progress.total_steps && `step ${count(progress.step)} of ${count(progress.total_steps)}`;
  const left = progress.eta_seconds && `${duration(progress.eta_seconds)} left`;
  return [progress.phase, progress.detail ?? steps, left].filter(Boolean).join(" · ");
}
