// What validating found in a job's data.
import { el } from "../lib/dom.js";
import { count, label, percent, plural } from "../lib/format.js";
import { bar, card, longTable, stat, warning } from "./widgets.js";

export function dataReport(data) {
  const parts = ["train", "validation", "test", "skipped"].filter((part) => part !== "test" || data.test);
  return el("div.stack",
    el("div.stats",
      parts.map((part) => stat(label(part), count(data[part]))),
      data.classes.length > 0 && stat("Classes", count(data.classes.length)),
      data.truncated_share > 0 && stat("Texts cut short", percent(data.truncated_share)),
    ),
    data.warnings.map(warning),
    data.problems.length > 0 && skipped(data),
    data.classes.length > 0 && card("Examples by class", classCounts(data)),
  );
}

function skipped({ problems, skipped: total }) {
  return card("Skipped examples",
    total > problems.length && el("p.muted", `The first ${count(problems.length)} of ${plural(total, "example")}.`),
    longTable(["Example", "Reason"], problems, ({ item, reason }) => [item, reason], 5),
  );
}

function classCounts({ classes, class_counts }) {
  // In maps, because a class may be called "constructor".
  const splits = Object.entries(class_counts)
    .map(([name, counts]) => ({ name, counts: new Map(Object.entries(counts)) }))
    .filter(({ counts }) => counts.values().some(Boolean));
  const rows = classes.map((name) => {
    const counts = splits.map((split) => split.counts.get(name) ?? 0);
    return { name, counts, total: counts.reduce((sum, each) => sum + each, 0) };
  });
  rows.sort((a, b) => b.total - a.total);
  return longTable(
    ["Class", ...splits.map(({ name }) => `${label(name)}#`), "Size"],
    rows,
    ({ name, counts, total }) => [name, ...counts.map(count), bar(total / (rows[0].total || 1), "Size")],
  );
}
