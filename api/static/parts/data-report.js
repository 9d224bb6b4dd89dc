// What validating found in a job's data.
import { el } from "../lib/dom.js";
import { count, inUnits, label, percent } from "../lib/format.js";
import { classNoun } from "../lib/jobs.js";
import { bar, card, longTable, stat, warning } from "./widgets.js";

export function dataReport(job) {
  const { data, resolved } = job;
  const [noun, nouns] = classNoun(job);
  // `truncated_share` already counts the sources.
  const cut = Object.entries(data.truncated ?? {}).filter(([what, rows]) => rows > 0 && what !== "source");
  const parts = ["train", "validation", "test", "skipped"].filter((part) => part !== "test" || data.test);
  return el("div.stack",
    el("div.stats",
      parts.map((part) => stat(label(part), count(data[part]))),
      data.classes.length > 0 && stat(label(nouns), count(data.classes.length)),
      data.values && spread(data.values),
      data.boxes && stat("Boxes", count(data.boxes.kept), `${count(data.boxes.mended)} mended, ${count(data.boxes.skipped)} left out`),
      data.windows > 0 && stat("Windows", count(data.windows), "to train on"),
      data.mended > 0 && stat("Mended", count(data.mended), "offsets were slightly off"),
      data.truncated_share > 0 && stat("Texts cut short", percent(data.truncated_share)),
      cut.map(([what, rows]) => stat(`${label(what)}s cut short`, percent(rows / data.train))),
    ),
    data.warnings.map(warning),
    Object.entries(data.unused_columns).map(([table, columns]) =>
      el("p.muted", `Columns of ${table} that are not used: ${columns.join(", ")}.`)),
    data.problems.length > 0 && skipped(data),
    data.classes.length > 0 && card(`${label(resolved?.declaration.counted ?? "examples")} by ${noun}`, classCounts(data, noun)),
    data.example?.length > 0 && example(data.example),
  );
}

function spread(values) {
  const format = inUnits(values);
  return [
    stat("Mean", format(values.mean), `standard deviation ${format(values.deviation)}`),
    stat("Least", format(values.least)),
    stat("Greatest", format(values.greatest)),
  ];
}

const example = (stretches) =>
  card("An example, as the model reads it",
    el("p.muted", "The model learns to write the highlighted tokens, and only reads the rest."),
    el("blockquote.source.rendered", { tabindex: 0 }, stretches.map(({ text, is_trained }) => (is_trained ? el("mark", text) : text))),
  );

function skipped({ problems, skipped: examples, boxes }) {
  const total = examples + (boxes?.skipped ?? 0);
  return card(boxes?.skipped ? "Skipped images and boxes" : "Skipped examples",
    total > problems.length && el("p.muted", `The first ${count(problems.length)} of ${count(total)}.`),
    longTable(["Example", "Reason"], problems, ({ item, reason }) => [item, reason], 5),
  );
}

function classCounts({ classes, class_counts }, noun) {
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
    [label(noun), ...splits.map(({ name }) => `${label(name)}#`), "Size"],
    rows,
    ({ name, counts, total }) => [name, ...counts.map(count), bar(total / (rows[0].total || 1), "Size")],
  );
}
