// What every form field has.
import { el, redraw } from "../lib/dom.js";
import { label } from "../lib/format.js";
import { problem, prose } from "./widgets.js";

/** The label, help and error around a control. `layout` may put more around the control. */
export function frame(param, control, help, layout = control, title = label(param.split(".").at(-1))) {
  const error = el("div", { id: `${param}-error` });
  const note = el("small", { id: `${param}-help` }, help && prose(help));
  control.id = param;
  control.setAttribute("aria-describedby", `${note.id} ${error.id}`);
  return {
    param,
    control,
    note,
    node: el("div.field", el("label", { for: param }, title), layout, error, note),
    showError(info) {
      redraw(error, info && problem(info));
      control.ariaInvalid = info ? "true" : null;
    },
  };
}

export const textInput = (attributes) =>
  el("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
