// Predicted numbers against true ones. Both axes share a range, so perfect is the diagonal.
import { el } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { dotPlot } from "./dots.js";
import { themed } from "./marks.js";

const RADIUS = 3;

/** `points` are pairs of a true and a predicted number, and `format` writes one. */
export function scatterPlot(points, format, signal) {
  const [least, most] = [Math.min(...points.flat()), Math.max(...points.flat())];
  const margin = (most - least || Math.abs(most) || 1) * 0.04;
  const range = [least - margin, most + margin];
  const summary = `Predicted against true: ${plural(points.length, "example")}, from ${format(least)} to ${format(most)}`;
  const area = el("div.plot.scatter", { role: "img", "aria-label": summary });
  const tickWidth = 7 * Math.max(...range.map((end) => format(end).length));
  const values = (_, all) => all.map(format);

  function draw(pen, place) {
    pen.fillStyle = themed("series-0");
    pen.globalAlpha = points.length > 200 ? 0.35 : 0.7; // One by one, so that a crowd is darker.
    for (const point of points) {
      pen.beginPath();
      pen.arc(...place(...point), RADIUS * uPlot.pxRatio, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
    pen.strokeStyle = themed("muted");
    pen.lineWidth = uPlot.pxRatio;
    pen.setLineDash([5 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    pen.beginPath();
    for (const end of range) pen.lineTo(...place(end, end));
    pen.stroke();
  }

  dotPlot(area, {
    x: { range: () => range, axis: { values, label: "True", size: 26, space: tickWidth + 30 } },
    y: { range: () => range, axis: { values, label: "Predicted", size: tickWidth + 12, space: 50 } },
    padding: [10, tickWidth / 2, 0, 0],
    draw,
  }, signal);
  return area;
}
