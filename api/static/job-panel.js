// One job: where it stands, its curves and its facts.
import { request } from "./api.js";
import { metricChart } from "./chart.js";
import { element, redraw } from "./dom.js";
import { count, duration, figure, moment, status, title } from "./format.js";

const MAX_POINTS = 1500;

export const badge = (job) => element("span", { class: `badge ${job.state}` }, job.state);

export function jobPanel(signal) {
  const summary = element("div", {});
  const facts = element("dl", {});
  const charts = ["loss", "accuracy"].map((name) => metricChart(name, signal));
  const curves = element("div", { class: "charts" }, charts.map((chart) => chart.node));
  const node = element("section", { class: "card job", hidden: "" }, summary, curves, facts);
  let drawnVersion;

  async function update(job) {
    node.hidden = false;
    redraw(summary, summaryOf(job));
    redraw(facts, factsOf(job));
    const version = `${job.id} ${job.updated_at}`;
    if (version === drawnVersion) return;
    const metrics = await request("GET", `jobs/${job.id}/metrics?max_points=${MAX_POINTS}`, { signal });
    for (const chart of charts) chart.update(metrics.data);
    drawnVersion = version;
  }

  return { node, update };
}

function summaryOf(job) {
  const { progress, error, data } = job;
  const download = { id: "download", class: "button", href: `jobs/${job.id}/artifacts/saved_model.tar.gz` };
  return [
    element("div", { class: "heading" },
      element("h2", {}, title(job)),
      badge(job),
      job.result && element("a", download, "Download model"),
    ),
    element("p", { class: "muted" }, status(job)),
    job.state === "running" &&
      element("progress", { "aria-label": "Steps", max: progress?.total_steps || 1, value: progress?.step || null }),
    error && element("p", { class: "callout failed" }, `${error.message} ${error.hint ?? ""}`),
    ...(data?.warnings ?? []).map((warning) => element("p", { class: "callout queued" }, warning)),
  ];
}

function factsOf({ id, spec, resolved, data, result, attempts, created_at, gpu_seconds }) {
  const figures = (metrics) =>
    Object.entries(metrics ?? {}).map(([name, value]) => `${name} ${figure(value)}`).join(" · ");
  const examples = ["train", "validation", "test", "skipped"].filter((part) => data?.[part]);
  const facts = {
    Validation: figures(result?.metrics),
    Test: figures(result?.test_metrics),
    Model: spec.model,
    "Data set": spec.dataset,
    Task: resolved?.task,
    Examples: examples.map((part) => `${count(data[part])} ${part}`).join(" · "),
    Classes: data?.classes.length && count(data.classes.length),
    Phases: resolved?.phases.map((phase) => phase.name).join(" → "),
    Devices: attempts.at(-1)?.devices.join(", "),
    "Device time": gpu_seconds && duration(gpu_seconds),
    Created: moment(created_at),
    Id: id,
  };
  return Object.entries(facts)
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
}
