// The trials' scores against each searched setting, at one rung at a time.
import { dotPlot } from "../charts/dots.js";
import { themed } from "../charts/marks.js";
import { el, redraw } from "../lib/dom.js";
import { count, isShare, label, metric, plural } from "../lib/format.js";
import { byScoreAt, rungName, searchedName, standingOf, trialName, valueText } from "../lib/sweeps.js";
import { button } from "../parts/widgets.js";
import { settingAxis } from "./setting-axis.js";

const RADIUS = 4;
const REACH = 24; // Pixels from a dot within which the pointer reads it.

export function settingCharts(signal) {
  const [heading, grid] = [el("div"), el("div.charts")];
  const node = el("section.stack", { hidden: true }, heading, grid);
  const charts = new Map();
  let sweep;
  let rung = 0; // Every trial that has a score has one at the first.

  function choose(chosen) {
    rung = chosen;
    draw();
  }

  function draw() {
    const scoredAt = (index) => sweep.trials.filter((trial) => trial.scores[index] != null);
    const trials = scoredAt(rung).sort(byScoreAt(rung, sweep));
    node.hidden = !scoredAt(0).length;
    if (node.hidden) return;
    redraw(heading,
      el("h2", `${label(sweep.metric.name)} against each setting`),
      el("p.muted", "A diamond is the winner, and a ring is a trial that was pruned or failed."),
      sweep.rungs.length > 1 && el("div.segments", { role: "group", "aria-label": "Scores shown" }, sweep.rungs.map((share, index) =>
        button(`${rungName(share)} (${count(scoredAt(index).length)})`, () => choose(index), {
          "aria-pressed": String(index === rung), disabled: !scoredAt(index).length,
        }))),
    );
    const dots = trials.map((trial) => ({ trial, score: trial.scores[rung], standing: standingOf(trial, sweep) }));
    for (const [field, space] of Object.entries(sweep.search)) {
      if (!charts.has(field)) charts.set(field, settingChart(grid, field, space, sweep.metric.name, signal));
      charts.get(field)(dots, rungName(sweep.rungs[rung]).toLowerCase());
    }
  }

  function update(newSweep) {
    sweep = newSweep;
    draw();
  }

  return { node, update };
}

/** Adds a chart to `grid`, and returns the function that gives it its dots, the best first. */
function settingChart(grid, field, space, measured, signal) {
  const x = settingAxis(field, space);
  const tip = el("div.tip", { hidden: true, role: "status" });
  const area = el("div.plot", {
    tabindex: 0, role: "group", onkeydown, onpointermove, onpointerleave: () => pointAt(null), onblur: () => pointAt(null),
  }, tip);
  grid.append(el("figure.card.chart", el("figcaption", el("h3", searchedName(field))), area));
  let [dots, pointed] = [[], null];

  const y = { range: scoreRange, axis: { size: 62, values: (_, all) => all.map((value) => metric(measured, value)) } };
  const plot = dotPlot(area, { x, y, padding: [14, 14, 0, 0], draw }, signal);
  const pixelsOf = (dot) => [plot.valToPos(dot.across, "x"), plot.valToPos(dot.score, "y")];

  function scoreRange() {
    if (!dots.length) return [0, 1];
    const scores = dots.map((dot) => dot.score);
    const [low, high] = uPlot.rangeNum(Math.min(...scores), Math.max(...scores), 0.1, true);
    return [low, isShare(measured) ? Math.min(high, 1) : high];
  }

  function draw(pen, place) {
    const colours = { winner: themed("series-1"), out: themed("muted"), in: themed("series-0"), pointed: themed("text") };
    pen.lineWidth = 1.25 * uPlot.pxRatio;
    for (const dot of dots.toSorted((a, b) => layerOf(a) - layerOf(b))) {
      const [[across, up], radius] = [place(dot.across, dot.score), RADIUS * uPlot.pxRatio];
      const kind = ["out", "in", "winner"][layerOf(dot)];
      pen.fillStyle = pen.strokeStyle = colours[dot.trial.number === pointed ? "pointed" : kind];
      pen.beginPath();
      if (kind !== "winner") pen.arc(across, up, radius, 0, 2 * Math.PI);
      else for (const [right, down] of [[-2, 0], [0, -2], [2, 0], [0, 2]]) pen.lineTo(across + right * radius, up + down * radius);
      pen[kind === "out" ? "stroke" : "fill"]();
    }
  }

  function pointAt(dot) {
    if ((dot?.trial.number ?? null) !== pointed) plot.redraw(false);
    pointed = dot?.trial.number ?? null;
    tip.hidden = !dot;
    if (!dot) return;
    tip.classList.toggle("left", pixelsOf(dot)[0] > plot.over.clientWidth / 2);
    redraw(tip,
      el("small", `${trialName(dot.trial)} · ${dot.standing}`),
      el("div", el("span", searchedName(field)), el("strong", valueText(field, dot.trial.settings[field], space))),
      el("div", el("span", label(measured)), el("strong", metric(measured, dot.score))),
    );
  }

  function onpointermove({ clientX, clientY }) {
    const { left, top } = plot.over.getBoundingClientRect();
    const distance = (dot) => {
      const [across, down] = pixelsOf(dot);
      return Math.hypot(left + across - clientX, top + down - clientY);
    };
    pointAt(dots.filter((dot) => distance(dot) <= REACH).sort((a, b) => distance(a) - distance(b))[0]);
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const inOrder = dots.toSorted((a, b) => a.across - b.across);
    const here = inOrder.findIndex((dot) => dot.trial.number === pointed);
    const place = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: Infinity }[event.key];
    if (place == null) return;
    event.preventDefault();
    pointAt(inOrder[Math.max(0, Math.min(place, inOrder.length - 1))]);
  }

  return (newDots, when) => {
    dots = newDots.map((dot) => ({ ...dot, across: x.place(dot.trial) }));
    const best = dots.length ? `; the best has ${valueText(field, dots[0].trial.settings[field], space)}` : "";
    area.ariaLabel = `${label(measured)} ${when} against ${searchedName(field)}, on ${x.kind}: ${plural(dots.length, "trial")}${best}`;
    plot.setData([x.range(), scoreRange()]);
    pointAt(dots.find((dot) => dot.trial.number === pointed));
  };
}

const layerOf = ({ standing }) => ({ pruned: 0, failed: 0, winner: 2 })[standing] ?? 1;
