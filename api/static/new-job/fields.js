// The form's fields. Each has `param` (its name in errors), `node`, `read()` and `write(value)`.
import { el } from "../lib/dom.js";
import { label } from "../lib/format.js";
import { frame, textInput } from "../parts/field.js";

const MARKS = { ".": "Point, as in 1.5", ",": "Comma, as in 1,5" };
const WHEN_EMPTY = { "hyperparameters.speedup": "Off", trials: "Automatic", max_gpu_hours: "No limit" };

/** A field for a property of the spec's JSON Schema, so a new setting needs no work here. */
export function fieldFor(param, schema, title) {
  const kinds = alternatives(schema);
  if (kinds[0].items?.enum) return checkboxes(param, schema, kinds[0].items.enum);
  const choices = choicesOf(schema);
  return choices ? menu(param, schema, choices, title) : typed(param, schema, new Set(kinds.map((kind) => kind.type)), title);
}

/** Null for a setting whose values cannot be listed. */
export function choicesOf(schema) {
  const choices = alternatives(schema).map((kind) =>
    kind.enum ?? ("const" in kind ? [kind.const] : kind.type === "boolean" ? [true, false] : null));
  return choices.every(Boolean) ? choices.flat() : null;
}

export const alternatives = (schema) =>
  (schema.anyOf?.flatMap(alternatives) ?? [schema]).filter((kind) => kind.type !== "null");

function menu(param, { description }, all, title) {
  const choices = [undefined, ...all.filter((choice) => choice !== "auto")];
  const select = el("select", choices.map((choice) => el("option", MARKS[choice] ?? String(choice ?? "Automatic"))));
  return {
    ...frame(param, select, description, select, title),
    read: () => choices[select.selectedIndex],
    write: (value) => (select.selectedIndex = Math.max(0, choices.indexOf(value))),
  };
}

function checkboxes(param, { description }, all) {
  const boxes = all.filter((name) => name !== "saved_model").map((value) => el("input", { type: "checkbox", value }));
  const group = el("div.actions", { role: "group", tabindex: -1, "aria-label": label(param) },
    boxes.map((box) => el("label.inline", box, box.value)));
  return {
    ...frame(param, group, description),
    read: () => boxes.filter((box) => box.checked).map((box) => box.value),
    write: (values) => boxes.forEach((box) => (box.checked = values.includes(box.value))),
  };
}

function typed(param, schema, types, title) {
  const usual = typeof schema.default === "number" ? String(schema.default) : null;
  const input = textInput({ placeholder: usual ?? WHEN_EMPTY[param] ?? (param.includes(".") ? "Automatic" : null) });
  const help = [schema.description, types.has("array") && "Separate several with commas."];
  const text = () => (param.endsWith("separator") ? input.value : input.value.trim()); // A space can be one.
  let written = { text: "" };
  return {
    ...frame(param, input, help.filter(Boolean).join(" "), input, title),
    // What the user has not touched goes back as it came, even if its text could be read two ways.
    read: () => (input.value === written.text ? written.value : parse(text(), types)),
    write(value) {
      if (value === schema.default) return;
      const isMap = typeof value === "object" && !Array.isArray(value);
      input.value = isMap ? JSON.stringify(value) : [value].flat().join(", ");
      written = { text: input.value, value };
    },
  };
}

/** What cannot be read goes as text: the server reads numbers in text, and explains the rest. */
function parse(text, types) {
  if (!text) return undefined;
  const single = (part) => (types.has("integer") && /^\d{1,15}$/.test(part) ? Number(part) : part);
  if ((types.has("object") || types.has("integer")) && /^["{]/.test(text)) {
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  }
  if (types.has("array") && (types.size === 1 || text.includes(","))) {
    return text.split(",").map((part) => part.trim()).filter(Boolean).map(single);
  }
  return single(text);
}
