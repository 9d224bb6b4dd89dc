// Precision against coverage: what a threshold on the top score would keep, and how much of that is right.
import { el } from "../lib/dom.js";
import { figure, percent } from "../lib/format.js";
import { bar, table } from "../parts/widgets.js";

export function coverage({ confidence, test_confidence }) {
  const [split, found] = test_confidence ? ["test", test_confidence] : ["validation", confidence];
  const points = figure(Number((100 * found.calibration_error).toFixed(1)));
  return [
    el("p.muted", `On the ${split} data. The top score is on average ${points} points from the share of such answers that are right.`),
    table(["Top score", "Answered#", "", "Right, of those#", ""], found.coverage.map(({ threshold, answered, right }) => [
      `${figure(threshold)} or more`,
      percent(answered),
      bar(answered, "Answered"),
      percent(right),
      right != null && bar(right, "Right"),
    ])),
  ];
}
