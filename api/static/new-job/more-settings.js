// Every setting but the first three, folded away.
import { el } from "../lib/dom.js";
import { fieldFor } from "./fields.js";

const ELSEWHERE = ["model", "dataset", "gpus", "validate_only", "hyperparameters", "columns"];
const ABOUT_DATA = ["validation_dataset", "test_dataset", "split_seed", "encoding", "max_skipped_share"];
const ABOUT_LABELS = ["task", "multi_label", "label_separator", "decimal_mark"];
const FIRST = ["name", "tags", "exports"];

/** `schemas` are those of /openapi.json. */
export function moreSettings(schemas) {
  const spec = schemas.JobSpec.properties;
  const own = (names) => names.map((name) => fieldFor(name, spec[name]));
  const nested = (section, { properties }) =>
    Object.entries(properties).map(([name, schema]) => fieldFor(`${section}.${name}`, schema));
  const rest = Object.keys(spec).filter((name) => ![ELSEWHERE, ABOUT_DATA, ABOUT_LABELS, FIRST].flat().includes(name));

  const groups = [
    ["Name, exports and scheduling", own([...FIRST, ...rest])],
    ["Training", nested("hyperparameters", schemas.Hyperparameters)],
    ["Task, labels and numbers", own(ABOUT_LABELS)],
    ["Splits and files", own(ABOUT_DATA)],
    ["Table columns", nested("columns", schemas.Columns), "Each is a name, or a position from 0."],
  ];
  return {
    fields: groups.flatMap(([, fields]) => fields),
    nodes: groups.map(([title, fields, note]) =>
      el("details",
        el("summary", title),
        note && el("p.muted", note),
        el("div.field-grid", fields.map((field) => field.node)),
      )),
  };
}
