// A job's data report.
import { el } from "../lib/dom.js";
import { hasEnded } from "../lib/jobs.js";
import { dataReport } from "../parts/data-report.js";
import { emptyState } from "../parts/widgets.js";

export default function dataTab() {
  const node = el("div");
  let isDrawn = false;

  function update(job) {
    if (isDrawn) return;
    isDrawn = Boolean(job.data);
    const why = hasEnded(job) ? "The job ended before all its data was read." : "It appears once the data has been read.";
    node.replaceChildren(job.data ? dataReport(job) : emptyState("No data report", el("p", why)));
  }

  return { node, update };
}
