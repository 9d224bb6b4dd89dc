// How a language model picks its words, and what it says about its reply.
import { el } from "../lib/dom.js";
import { dotted, plural } from "../lib/format.js";
import { frame, textInput } from "../parts/field.js";

const SETTINGS = [
  ["temperature", "0", "Up to 2. 0 always takes the likeliest word."],
  ["top_p", "1", "Draws from this share of the probability."],
  ["max_tokens", "As trained", "The longest reply."],
  ["seed", "Random", "The same seed gives the same reply."],
];

export const writesText = ({ inputs, answer }) =>
  ["prompt", "messages"].includes(inputs[0].type) && answer[0].type === "text";

/** `read()` gives fields of the request's body. What is no number goes as text, for the server to explain. */
export function samplingSettings(...otherNodes) {
  const fields = SETTINGS.map(([name, placeholder, help]) => frame(name, textInput({ placeholder }), help));
  return {
    fields,
    node: el("details.settings", el("summary", "Settings"),
      el("div.stack", otherNodes, el("div.field-grid", fields.map((field) => field.node)))),
    read() {
      for (const field of fields) field.showError(null);
      const given = fields.map(({ param, control }) => [param, control.value.trim()]);
      const number = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);
      return Object.fromEntries(given.filter(([, text]) => text).map(([param, text]) => [param, number(text)]));
    },
  };
}

export const aboutReply = ({ finish_reason, completion_tokens, truncated }) =>
  completion_tokens != null
  && el("small", dotted(
    plural(completion_tokens, "token"),
    finish_reason === "length" && "cut off at the limit of tokens",
    truncated && "the model had no room for the earliest turns",
  ));
