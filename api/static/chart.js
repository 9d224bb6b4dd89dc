// One metric against the optimizer step, with a line for each split.
import { element } from "./dom.js";
import { count, figure } from "./format.js";

const SPLITS = ["train", "validation"];
const HEIGHT = 240;

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function metricChart(name, signal) {
  const area = element("div", { class: "plot" });
  const empty = element("p", { class: "muted" }, "No points yet.");
  const node = element("figure", { "data-metric": name }, element("figcaption", {}, name), empty, area);
  const axis = { stroke: colour("muted"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  let plot;
  let drawnSplits = "";

  function create(splits) {
    const lines = splits.map((split) => ({
      label: split,
      stroke: colour(split),
      width: split === "train" ? 1.5 : 2,
      spanGaps: true,
      points: split === "train" ? {} : { show: true, size: 5, fill: colour(split) },
      value: (_, value) => figure(value),
    }));
    const options = {
      width: area.clientWidth,
      height: HEIGHT,
      scales: { x: { time: false } },
      axes: [axis, axis],
      series: [{ label: "step", value: (_, step) => (step == null ? "–" : count(step)) }, ...lines],
    };
    return new uPlot(options, [], area);
  }

  const resizes = new ResizeObserver(() => plot?.setSize({ width: area.clientWidth, height: HEIGHT }));
  resizes.observe(area);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot?.redraw(), { signal });
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    plot?.destroy();
  });

  function update(allSeries) {
    const series = allSeries.filter((each) => each.name === name && SPLITS.includes(each.split));
    const splits = series.map((each) => each.split);
    if (String(splits) !== drawnSplits) {
      plot?.destroy();
      plot = splits.length ? create(splits) : undefined;
      drawnSplits = String(splits);
    }
    plot?.setData(uPlot.join(series.map((each) => [each.steps, each.values])));
    empty.hidden = Boolean(plot);
    const points = series.reduce((sum, each) => sum + each.steps.length, 0);
    node.setAttribute("aria-label", `${name} by step: ${points} points`);
  }

  return { node, update };
}
