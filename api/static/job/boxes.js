// A picture with boxes on it. Styles are set as properties, which the page's policy allows.
import { el } from "../lib/dom.js";
import { percent } from "../lib/format.js";

const COLOURS = ["#e5484d", "#0b7fd6", "#178a4c", "#b35c00", "#8e4ec6", "#0d7d85", "#c2298a", "#5f6b1f"];
const USUAL_SCORE = 0.4;

export const colourOf = (label, classes) => COLOURS[Math.max(classes.indexOf(label), 0) % COLOURS.length];

/** `picture` is an img element, and the boxes are in pixels of `width` by `height`. */
export function boxedPicture(picture, { width, height, predicted, labelled = [] }, classes) {
  function outline({ label, score, box: [left, top, right, bottom] }) {
    const text = score == null ? label : `${label} ${percent(score)}`;
    const node = el("div.box", { class: score == null && "labelled", title: text, "data-score": score },
      score != null && el("span", el("bdi", text)));
    const shares = { left: left / width, top: top / height, width: (right - left) / width, height: (bottom - top) / height };
    for (const [name, share] of Object.entries(shares)) node.style[name] = `${100 * share}%`;
    node.style.setProperty("--colour", colourOf(label, classes));
    node.hidden = score != null && score < USUAL_SCORE;
    return node;
  }
  return el("div.boxed", picture, labelled.map(outline), predicted.toReversed().map(outline));
}

/** Hides the predicted boxes in `pictures` that score under its value. */
export function scoreSlider(pictures) {
  const shown = el("output", percent(USUAL_SCORE));
  function oninput({ target: { valueAsNumber: least } }) {
    shown.textContent = percent(least);
    for (const box of pictures.querySelectorAll("[data-score]")) box.hidden = box.dataset.score < least;
  }
  const input = el("input", { type: "range", min: 0.05, max: 0.95, step: 0.05, value: USUAL_SCORE, oninput });
  return el("label.slider", "Lowest score", input, shown);
}
