// The names of some lines. Each hides and shows its line.
import { el, redraw } from "../lib/dom.js";
import { button } from "../parts/widgets.js";

export function lineLegend(onChange) {
  const node = el("div.legend");
  const hidden = new Set();

  function toggle(label) {
    if (!hidden.delete(label)) hidden.add(label);
    onChange();
  }

  /** Returns the lines to draw. */
  function update(lines) {
    const colours = new Map(lines.map((line) => [line.label, line.colour]));
    redraw(node, [...colours].map(([label, colour]) => button(label, () => toggle(label), {
      class: "keyed", title: label, "data-colour": colour, "aria-pressed": String(!hidden.has(label)),
    })));
    return lines.filter((line) => !hidden.has(line.label));
  }

  return { node, update };
}
