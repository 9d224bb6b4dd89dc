// A page's charts, with the controls that they share. A line's `chart` says which one it is on.
import { el, redraw } from "../lib/dom.js";
import { button, problem } from "../parts/widgets.js";
import { hasLogScale, isNoisy, lineChart } from "./chart.js";
import { lineLegend } from "./legend.js";

const NARROWEST_ZOOM_STEPS = 4;
const FIRST = ["loss", "train_loss", "validation_loss"];

const isMinor = (line) => line.split === "system" || line.name === "learning_rate";

export function curves(signal, { onZoom = () => {}, onSave, hasOneLegend = false }) {
  const view = { smoothing: 0.6, logarithmic: false, lastStep: 1, range: null, zoomTo, hasOneLegend };
  const legend = lineLegend(draw);
  const smoothing = el("input", { type: "range", min: 0, max: 0.98, step: 0.02, value: view.smoothing });
  const logarithmic = el("input", { type: "checkbox" });
  const spans = el("div.segments", { role: "group", "aria-label": "Steps shown" });
  const hint = el("small.hint", "Drag across a chart to zoom");
  const save = button("Download CSV", download, { class: "quiet", title: "Every point of every curve" });
  const notice = el("div");
  const smoothingField = el("label.inline", "Smoothing", smoothing);
  const logarithmicField = el("label.inline", logarithmic, "Log scale");
  const controls = el("div.chart-controls", { oninput: draw },
    spans,
    hint,
    smoothingField,
    logarithmicField,
    save,
  );
  const [major, minor] = [el("div.charts"), el("div.charts.minor")];
  const node = el("div.stack", { hidden: true }, controls, notice, hasOneLegend && legend.node, major, minor);
  const charts = new Map();
  let [lines, marks] = [[], {}];
  let frame = 0;

  function rank(name) {
    const first = [...FIRST, marks.headline];
    return first.includes(name) ? first.indexOf(name) : first.length;
  }

  function zoomTo(range) {
    view.range = range && { min: range.min, max: Math.max(range.max, range.min + NARROWEST_ZOOM_STEPS) };
    onZoom(view.range);
    draw();
  }

  async function download() {
    save.disabled = true;
    redraw(notice);
    try {
      await onSave();
    } catch (error) {
      redraw(notice, problem(error));
    }
    save.disabled = false;
  }

  function drawSpans() {
    const phases = marks.phases?.length > 1 ? marks.phases : [];
    const ranges = phases.map(({ name, first_step: min, last_step: max }) => [name, { min, max }]);
    redraw(spans, (ranges.length > 0 || view.range != null) && [["All steps", null], ...ranges].map(([title, range]) =>
      button(title, () => zoomTo(range), {
        "aria-pressed": String(range?.min === view.range?.min),
      })));
  }

  function draw() {
    if (signal.aborted) return;
    const lastStep = Math.max(1, ...lines.map((line) => line.steps.at(-1)));
    Object.assign(view, { smoothing: smoothing.valueAsNumber, logarithmic: logarithmic.checked, lastStep });
    node.hidden = !lines.length;
    smoothingField.hidden = !lines.some(isNoisy);
    logarithmicField.hidden = !lines.some((line) => hasLogScale(line.chart));
    drawSpans();
    const wanted = [...Map.groupBy(legend.update(lines), (line) => line.chart)].sort(([a], [b]) => rank(a) - rank(b));
    for (const [name, [first]] of wanted) {
      if (charts.has(name)) continue;
      charts.set(name, lineChart(name, view, signal));
      const grid = isMinor(first) ? minor : major;
      const later = [...charts].find(([other, chart]) => rank(other) > rank(name) && chart.node.parentNode === grid);
      grid.insertBefore(charts.get(name).node, later?.[1].node ?? null);
    }
    const linesOf = new Map(wanted);
    for (const [name, chart] of charts) chart.node.hidden = !linesOf.has(name);
    for (const [name, chart] of charts) {
      chart.update(linesOf.get(name) ?? [], major.contains(chart.node) ? marks : { phases: marks.phases });
    }
  }

  /** However fast points come, the charts are drawn once a frame. */
  function update(newLines, newMarks = {}) {
    [lines, marks] = [newLines, newMarks];
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  return { node, update };
}
