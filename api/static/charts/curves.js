// A page's charts, with the controls that they share. A line's `chart` says which one it is on.
import { el } from "../lib/dom.js";
import { button } from "../parts/widgets.js";
import { lineChart } from "./chart.js";

const NARROWEST_ZOOM_STEPS = 4;
const FIRST = ["loss", "train_loss", "validation_loss", "accuracy"];

const isMinor = (line) => line.split === "system" || line.name === "learning_rate";
const rank = (name) => (FIRST.includes(name) ? FIRST.indexOf(name) : FIRST.length);

export function curves(signal, onZoom) {
  const view = { smoothing: 0.6, logarithmic: false, range: null, zoomTo };
  const smoothing = el("input", { type: "range", min: 0, max: 0.98, step: 0.02, value: view.smoothing });
  const logarithmic = el("input", { type: "checkbox" });
  const reset = button("Show all steps", () => zoomTo(null), { hidden: true });
  const hint = el("small.hint", "Drag across a chart to zoom");
  const controls = el("div.chart-controls", { oninput: draw },
    hint,
    reset,
    el("label.inline", "Smoothing", smoothing),
    el("label.inline", logarithmic, "Log loss axis"),
  );
  const [major, minor] = [el("div.charts"), el("div.charts.minor")];
  const node = el("div.stack", { hidden: true }, controls, major, minor);
  const charts = new Map();
  let [lines, marks] = [[], {}];
  let frame = 0;

  function zoomTo(range) {
    if (range && range.max - range.min < NARROWEST_ZOOM_STEPS) return;
    view.range = range;
    [reset.hidden, hint.hidden] = [!range, Boolean(range)];
    onZoom(range);
    draw();
  }

  function draw() {
    if (signal.aborted) return;
    Object.assign(view, { smoothing: smoothing.valueAsNumber, logarithmic: logarithmic.checked });
    node.hidden = !lines.length;
    const wanted = [...Map.groupBy(lines, (line) => line.chart)].sort(([a], [b]) => rank(a) - rank(b));
    for (const [name, [first]] of wanted) {
      if (charts.has(name)) continue;
      charts.set(name, lineChart(name, view, signal));
      const grid = isMinor(first) ? minor : major;
      const later = [...charts].find(([other, chart]) => rank(other) > rank(name) && chart.node.parentNode === grid);
      grid.insertBefore(charts.get(name).node, later?.[1].node ?? null);
    }
    const linesOf = new Map(wanted);
    for (const [name, chart] of charts) chart.node.hidden = !linesOf.has(name);
    for (const [name, chart] of charts) chart.update(linesOf.get(name) ?? [], marks);
  }

  /** However fast points come, the charts are drawn once a frame. */
  function update(newLines, newMarks = {}) {
    [lines, marks] = [newLines, newMarks];
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  return { node, update };
}
