// Predicted numbers against true ones. Both axes share a range, so perfect is the diagonal.
import { el } from "../lib/dom.js";
import { plural } from "../lib/format.js";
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
  const font = `11px ${themed("font")}`;
  const axis = {
    stroke: () => themed("muted"),
    font,
    labelFont: font,
    labelSize: 18,
    grid: { stroke: () => themed("grid"), width: 1 },
    ticks: { show: false },
    values: (_, all) => all.map(format),
  };

  function draw(self) {
    const pen = self.ctx;
    const place = (x, y) => [self.valToPos(x, "x", true), self.valToPos(y, "y", true)];
    pen.save();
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
    pen.restore();
  }

  const plot = new uPlot({
    width: 0,
    height: 0,
    padding: [10, tickWidth / 2, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range }, y: { range } },
    axes: [
      { ...axis, label: "True", size: 26, space: tickWidth + 30 },
      { ...axis, label: "Predicted", size: tickWidth + 12, space: 50 },
    ],
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [draw] },
  }, [range, range], area);

  const resizes = new ResizeObserver(() => area.clientWidth && plot.setSize({ width: area.clientWidth, height: area.clientHeight }));
  resizes.observe(area);
  addEventListener("themechange", () => plot.redraw(), { signal });
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    plot.destroy();
  });
  return area;
}
