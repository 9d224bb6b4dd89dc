// Whether one model's lead over another is more than noise.
import { el } from "../lib/dom.js";
import { dotted, metricChange } from "../lib/format.js";
import { prose } from "./widgets.js";

const VERDICTS = { clear: ["A clear lead", "success"], noise: ["No clear lead", "warning"] };

/** `best` and `other` name the two. */
export function leadNote({ metric, difference, interval, verdict, summary }, best, other) {
  const [title, tone] = VERDICTS[verdict] ?? ["An untested lead", "neutral"];
  return el("div.callout.lead", { class: tone },
    el("p", el("strong", title), " of ", best, " over ", other, ". ", prose(summary)),
    el("small", dotted(
      `Lead: ${metricChange(metric, difference)}`,
      interval && `95% interval: ${interval.map((end) => metricChange(metric, end)).join(" to ")}`,
    )),
  );
}
