// A job's metrics: a thinned snapshot, and then every point from the event stream.
//
// The job is read before the snapshot, and the stream starts after that job's last event, so points
// can come twice but never go missing. Whatever interrupts the stream (a lost connection, a rewind,
// a hidden tab, too many points) only closes it: the next `follow` starts from a new snapshot.
import { get } from "../lib/api.js";
import { hasEnded } from "../lib/jobs.js";
import { showAway } from "../lib/polling.js";
import { firstAtOrAfter } from "./series.js";

const MAX_POINTS = 2000;

const keyOf = ({ split, name }) => `${split} ${name}`;

export function metricFeed(jobId, signal, onChange) {
  let overview = new Map();
  let snapshotEventId = null;
  let stream = null;
  let zoomed = null; // A range of steps, and its series in more detail once they have come.

  async function load(range) {
    const { data } = await get(`jobs/${jobId}/metrics`, { max_points: MAX_POINTS, ...range }, signal);
    return new Map(data.map((series) => [keyOf(series), series]));
  }

  async function loadDetail(view) {
    if (view) view.detail = await load({ first_step: Math.floor(view.min), last_step: Math.ceil(view.max) });
  }

  async function catchUp(job) {
    if (job.last_event_id === snapshotEventId) return;
    [overview] = await Promise.all([load(), loadDetail(zoomed)]);
    snapshotEventId = job.last_event_id;
    onChange();
  }

  /** `onState` is called as soon as the job's state changes. */
  async function follow(job, onState) {
    if (stream) return;
    await catchUp(job);
    if (hasEnded(job) || signal.aborted || document.hidden) return;
    stream = new EventSource(`jobs/${jobId}/events/stream?after=${job.last_event_id}`);
    stream.addEventListener("metrics", (event) => add(JSON.parse(event.data).data.points));
    stream.addEventListener("error", close);
    stream.addEventListener("state", onState);
    stream.addEventListener("rewind", () => {
      close();
      onState();
    });
  }

  function close() {
    stream?.close();
    stream = null;
  }

  function add(points) {
    for (const { split, name, step, value } of points) {
      const key = keyOf({ split, name });
      if (!overview.has(key)) overview.set(key, { split, name, steps: [], values: [] });
      const { steps, values } = overview.get(key);
      const place = firstAtOrAfter(steps, step);
      const replaced = steps[place] === step ? 1 : 0;
      steps.splice(place, replaced, step);
      values.splice(place, replaced, value);
      if (steps.length > 2 * MAX_POINTS) close();
    }
    onChange();
  }

  function withDetail(series) {
    const detail = zoomed?.detail?.get(keyOf(series));
    if (!detail) return series;
    const from = firstAtOrAfter(series.steps, detail.steps[0]);
    const replaced = firstAtOrAfter(series.steps, detail.steps.at(-1) + 1) - from;
    return {
      ...series,
      steps: series.steps.toSpliced(from, replaced, ...detail.steps),
      values: series.values.toSpliced(from, replaced, ...detail.values),
    };
  }

  signal.addEventListener("abort", close);
  // A browser opens only six connections to a server, for all its tabs together.
  document.addEventListener("visibilitychange", close, { signal });
  return {
    catchUp,
    follow,
    series: () => [...overview.values()].map(withDetail),
    zoom(range) {
      zoomed = range && { ...range };
      loadDetail(zoomed).then(onChange, (error) => signal.aborted || showAway(error));
    },
  };
}
