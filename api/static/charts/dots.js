// The frame of a chart of dots: axes that follow the theme, and a size that follows the page.
import { axisStyle } from "./marks.js";

/** `x` and `y` each have a `range()` and an `axis`. `draw` gets the canvas, and where a point is on it. */
export function dotPlot(area, { x, y, padding, draw }, signal) {
  function drawDots(self) {
    self.ctx.save();
    draw(self.ctx, (across, up) => [self.valToPos(across, "x", true), self.valToPos(up, "y", true)]);
    self.ctx.restore();
  }

  const plot = new uPlot({
    width: 0,
    height: 0,
    padding,
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range: x.range }, y: { range: y.range } },
    axes: [x, y].map(({ axis }) => ({ ...axisStyle(), ...axis })),
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [drawDots] },
  }, [x.range(), y.range()], area);

  const resizes = new ResizeObserver(() => area.clientWidth && plot.setSize({ width: area.clientWidth, height: area.clientHeight }));
  resizes.observe(area);
  addEventListener("themechange", () => plot.redraw(), { signal });
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    plot.destroy();
  });
  return plot;
}
