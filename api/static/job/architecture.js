// What `speedup` kept of the model, and what that gained and cost.
import { el } from "../lib/dom.js";
import { count, figure, metric, metricChange, percent } from "../lib/format.js";
import { bar, card, table } from "../parts/widgets.js";

export const times = (ratio) => `${figure(Number(ratio.toFixed(2)))}×`;

export function architectureCards({ result: { architecture }, resolved }) {
  const { branches, batch_size, speedup } = architecture;
  const asked = resolved.speedup ? `, where ${times(resolved.speedup)} was asked for` : "";
  return [
    card("Before and after the cut",
      el("p.muted", `The export answers ${times(speedup)} as fast${asked}. `,
        `Both models were timed side by side on a CPU, in batches of ${count(batch_size)}.`),
      measures(architecture, resolved.declaration.metrics.filter(({ name }, index) => index === 0 || name === resolved.best_metric)),
    ),
    card("What was kept",
      el("p.muted", `${totals(branches)}. The solid part of each bar was kept, and the striped part was cut.`),
      el("ol.blocks", [...Map.groupBy(branches, (branch) => branch.block)].map(blockRow)),
    ),
  ];
}

const changed = (value, change) => [el("strong", value), el("small", change)];

function measures({ before, after, speedup }, metrics) {
  const scores = [["metrics", "validation"], ["test_metrics", "test"]].flatMap(([key, split]) =>
    metrics.filter(({ name }) => before[key]?.[name] != null && after[key]?.[name] != null).map(({ name, title }) => [
      [title, el("small", split)],
      metric(name, before[key][name]),
      changed(metric(name, after[key][name]), metricChange(name, after[key][name] - before[key][name])),
    ]));
  return table(["Measure", "Uncut#", "Exported#"], [
    ["Latency", `${figure(before.milliseconds)} ms`, changed(`${figure(after.milliseconds)} ms`, `${times(speedup)} as fast`)],
    ["Parameters", count(before.parameters), changed(count(after.parameters), `${percent(1 - after.parameters / before.parameters)} fewer`)],
    ...scores,
  ]);
}

function totals(branches) {
  const sum = (some, key) => count(some.reduce((total, branch) => total + branch[key], 0));
  return [...Map.groupBy(branches, (branch) => branch.units)]
    .map(([units, some]) => `${sum(some, "kept")} of ${sum(some, "total")} ${units}`)
    .join(", and ");
}

const blockRow = ([block, branches]) =>
  el("li",
    el("span", `Block ${block + 1}`, branches.every(({ kept }) => !kept) && el("small", "removed")),
    branches.map(({ units, kept, total }) =>
      el("div", bar(kept / total, `Share of ${units} kept`), el("small", `${count(kept)} of ${count(total)} ${units}`))),
  );
