// One setting that a sweep searches: its choices, or its range.
import { el } from "../lib/dom.js";
import { searchedName } from "../lib/sweeps.js";
import { frame, textInput } from "../parts/field.js";
import { button } from "../parts/widgets.js";
import { alternatives, choicesOf } from "./fields.js";

const KINDS = { choices: "Choices", linear: "Range", log: "Log range" };

/** `schema` is that of the job's setting `name`. */
export function searchedField(name, schema, onRemove) {
  const title = searchedName(name);
  const isNumber = alternatives(schema).every(({ type }) => type === "number" || type === "integer");
  const kind = el("select", { "aria-label": `How to search ${title}`, onchange: showKind },
    Object.entries(KINDS).slice(0, isNumber ? undefined : 1).map(([value, text]) => el("option", { value }, text)));
  const list = textInput({
    "aria-label": `Choices for ${title}`,
    placeholder: "Separate them with commas",
    value: choicesOf(schema)?.filter((choice) => choice !== "auto").join(", "),
  });
  const [min, max] = ["Lowest", "Highest"].map((end) => textInput({ "aria-label": `${end} ${title}`, placeholder: end }));
  const ends = el("div.ends", { hidden: true }, min, max);
  const remove = button("Remove", onRemove, { class: "quiet", "aria-label": `Remove ${title}` });
  const group = el("div.searched", { role: "group", tabindex: -1, "aria-label": `Search over ${title}` }, kind, list, ends, remove);

  function showKind() {
    list.hidden = kind.value !== "choices";
    ends.hidden = !list.hidden;
  }

  return {
    ...frame(`search.${name}`, group),
    name,
    read: () => (kind.value === "choices"
      ? parseChoices(list.value)
      : { min: parse(min.value), max: parse(max.value), log: kind.value === "log" }),
    write(space) {
      kind.value = Array.isArray(space) ? "choices" : space.log ? "log" : "linear";
      if (Array.isArray(space)) list.value = choicesText(space);
      else [min.value, max.value] = [space.min, space.max];
      showKind();
    },
  };
}

/** What is not a number or JSON goes as text, and the server explains what is wrong with it. */
function parse(text) {
  if (text.trim() && Number.isFinite(Number(text))) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text.trim();
  }
}

/** A JSON list can hold what commas cannot set apart. */
function parseChoices(text) {
  const whole = parse(text);
  return Array.isArray(whole) ? whole : text.split(",").filter((part) => part.trim()).map(parse);
}

function choicesText(choices) {
  const [plain, exact] = [choices.join(", "), JSON.stringify(choices)];
  return JSON.stringify(parseChoices(plain)) === exact ? plain : exact;
}
