// One metric against the optimizer step. A line is { label, colour, split, name, steps, values }.
// One that `isBackdrop` is drawn thinly behind the others, and has no points to read.
import { el, redraw } from "../lib/dom.js";
import { compact, count, figure, isShare, label, metric, plural } from "../lib/format.js";
import { button } from "../parts/widgets.js";
import { lineLegend } from "./legend.js";
import { axisStyle, drawMarks, themed, whereIs } from "./marks.js";
import { firstAtOrAfter, nearest, smoothed } from "./series.js";

const FEW_POINTS = 60;
const STEP_TICKS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
const FROM_ZERO = ["examples_per_second", "memory_bytes", "learning_rate", "utilization", "input_wait_share"];

export const hasLogScale = (name) => !isShare(name) && name !== "memory_bytes";
export const isNoisy = (line) => line.split === "train" && line.name === "loss";
const isRead = (line) => !line.isBackdrop;

/** `view` is what the charts of a page share: see curves.js. */
export function lineChart(name, view, signal) {
  const legend = lineLegend(() => update(lines, marks));
  const tip = el("div.tip", { hidden: true, role: "status" });
  const area = el("div.plot", { tabindex: 0, role: "group", onkeydown, onblur: () => pointAt(null) }, tip);
  const enlarge = button("", toggleSize, {
    class: "quiet enlarge", title: "Enlarge", "aria-label": `Enlarge ${label(name)}`, "aria-pressed": "false",
  });
  const node = el("figure.card.chart", el("figcaption", el("h3", label(name)), !view.hasOneLegend && legend.node, enlarge), area);
  let [lines, shown, marks] = [[], [], {}];
  let plot, builtFor;
  let readable = []; // For each of the plot's series, the line whose points it shows, if any.

  const size = () => ({ width: area.clientWidth, height: area.clientHeight });
  const isLogarithmic = () => view.logarithmic && hasLogScale(name);

  function build() {
    const axis = axisStyle();
    const tickOf = (step, all) => (all[1] - all[0] >= all.at(-1) / 100 ? compact(step) : count(step));
    const options = {
      ...size(),
      padding: [20, 14, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        sync: { key: "steps" },
        drag: { setScale: false, dist: 8 },
        bind: { dblclick: () => () => view.zoomTo(null) },
        points: { size: 8 },
        dataIdx: nearestDrawn,
      },
      scales: {
        x: { time: false, range: () => (view.range ? [view.range.min, view.range.max] : [0, view.lastStep]) },
        y: isLogarithmic() ? { distr: 3 } : { range: valueRange },
      },
      axes: [
        { ...axis, size: 30, space: 80, incrs: STEP_TICKS, grid: { show: false }, values: (_, all) => all.map((step) => tickOf(step, all)) },
        { ...axis, size: 62, values: (_, all) => all.map((value) => (value == null ? "" : metric(name, value))) },
      ],
      series: [{}, ...shown.flatMap(strokes)],
      hooks: { drawAxes: [(self) => drawMarks(self, marks)], setCursor: [drawTip], setSelect: [zoomToSelection] },
    };
    return new uPlot(options, [], area);
  }

  function strokes(line) {
    const colour = () => themed(`series-${line.colour}`);
    const isSparse = () => lines.find((each) => each.label === line.label).steps.length <= FEW_POINTS;
    const main = { stroke: colour, width: 1.75, spanGaps: true, points: { show: isSparse, size: 4, fill: colour } };
    const faint = { stroke: () => `${colour()}40`, width: 1, spanGaps: true, points: { show: false } };
    if (line.isBackdrop) return [{ ...faint, stroke: () => `${colour()}70`, points: { show: line.steps.length === 1, size: 3 } }];
    return isNoisy(line) ? [faint, main] : [main];
  }

  function valueRange(_, least, most) {
    if (least == null) return [0, 1];
    const [low, high] = uPlot.rangeNum(FROM_ZERO.includes(name) ? 0 : least, most, 0.1, true);
    return [low, isShare(name) ? Math.min(high, 1) : high];
  }

  function nearestDrawn(self, seriesIndex, index) {
    const line = readable[seriesIndex - 1];
    if (!line) return seriesIndex === 0 ? index : null;
    return firstAtOrAfter(self.data[0], line.steps[nearest(line.steps, self.data[0][index])]);
  }

  function zoomToSelection(self) {
    const { left, width } = self.select;
    self.setSelect({ width: 0, height: 0 }, false);
    if (width > 0 && area.matches(":hover, :focus")) {
      view.zoomTo({ min: self.posToVal(left, "x"), max: self.posToVal(left + width, "x") });
    }
  }

  function drawTip(self) {
    const { idx, left } = self.cursor;
    tip.hidden = idx == null || !area.matches(":hover, :focus-visible");
    if (tip.hidden) return;
    const step = self.data[0][idx];
    tip.classList.toggle("left", left > self.over.clientWidth / 2);
    redraw(tip, el("small", whereIs(step, marks)), shown.filter(isRead).map((line) => {
      const place = nearest(line.steps, step);
      return el("div",
        el("span.keyed", { "data-colour": line.colour }, line.label),
        line.steps[place] !== step && el("small", `at ${count(line.steps[place])}`),
        line.trend && view.smoothing > 0 && el("small", `smoothed ${metric(name, line.trend[place])}`),
        el("strong", metric(name, line.values[place])),
      );
    }));
  }

  function pointAt(step) {
    plot?.setCursor({ left: step == null ? -10 : plot.valToPos(step, "x"), top: step == null ? -10 : 10 });
  }

  function onkeydown(event) {
    if (!plot || event.ctrlKey || event.metaKey || event.altKey) return;
    const { min, max } = plot.scales.x;
    const steps = plot.data[0].filter((step) => step >= min && step <= max);
    const here = plot.cursor.idx == null ? steps.length : nearest(steps, plot.data[0][plot.cursor.idx]);
    const stride = event.shiftKey ? Math.ceil(steps.length / 20) : 1;
    const place = { ArrowLeft: here - stride, ArrowRight: here + stride, Home: 0, End: Infinity }[event.key];
    const centre = steps[here] ?? max;
    if (place != null) pointAt(steps[Math.max(0, Math.min(place, steps.length - 1))]);
    else if (event.key === "+") view.zoomTo({ min: (min + centre) / 2, max: (max + centre) / 2 });
    else if (event.key === "-") view.zoomTo(null);
    else return;
    event.preventDefault();
  }

  function toggleSize() {
    enlarge.ariaPressed = node.classList.toggle("large");
    node.scrollIntoView({ block: "nearest" });
  }

  function update(newLines, newMarks) {
    marks = newMarks;
    lines = newLines.map((line) => ({ ...line, trend: isNoisy(line) && smoothed(line.values, view.smoothing) }));
    shown = legend.update(lines).toSorted((a, b) => isRead(a) - isRead(b));
    readable = shown.flatMap((line) => (isNoisy(line) ? [null, line] : [isRead(line) && line]));
    const points = lines.reduce((sum, line) => sum + line.steps.length, 0);
    const latest = lines.filter(isRead).map((line) => `${line.label} ends at ${figure(line.values.at(-1))}`).join(", ");
    area.ariaLabel = `${label(name)} by step: ${plural(points, "point")}; ${latest}`;

    const shape = JSON.stringify([isLogarithmic(), shown.map((line) => [line.label, line.colour, line.isBackdrop && line.steps.length === 1])]);
    if (shape !== builtFor) {
      plot?.destroy();
      plot = shown.length ? build() : null;
      builtFor = shape;
    }
    const drawable = (values) => (isLogarithmic() ? values.map((value) => (value > 0 ? value : null)) : values);
    plot?.setData(uPlot.join(shown.map((line) => [
      line.steps,
      drawable(line.values),
      ...(line.trend ? [drawable(line.trend)] : []),
    ])));
  }

  const resizes = new ResizeObserver(() => area.clientWidth && plot?.setSize(size()));
  resizes.observe(area);
  addEventListener("themechange", () => plot?.redraw(), { signal });
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    plot?.destroy();
  });
  return { node, update };
}
