// A box to try a job's model on pictures or text.
import { request } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { figure, label, percent } from "../lib/format.js";
import { takesImages } from "../lib/jobs.js";
import { dropZone } from "../parts/drop-zone.js";
import { frame } from "../parts/field.js";
import { bar, stat, warning } from "../parts/widgets.js";
import { boxedPicture, scoreSlider } from "./boxes.js";
import { conversation, predictionProblem } from "./conversation.js";
import { highlighted, isHighlighted } from "./highlights.js";

const MOST_PICTURES = 12;
const CLASSES_SHOWN = 5;

export function tryModel(job, signal) {
  const { declaration } = job.resolved;
  if (declaration.keyed && isHighlighted(declaration)) return conversation(job, signal);
  const answers = el("div.stack", { "aria-live": "polite" });
  let asking = new AbortController();

  /** Each example gives its `preview` and `instance`. One request each, so a bad one fails alone. */
  async function ask(examples, note) {
    asking.abort();
    asking = new AbortController();
    const stop = AbortSignal.any([signal, asking.signal]);
    answers.replaceChildren(...(note ? [warning(note)] : []));
    for (const example of examples) {
      const result = el("div", el("small", "The first answer takes longer, while the model loads."), bar(null, "Predicting"));
      const answer = answers.appendChild(el("div.answer", result));
      try {
        const { preview, picture, instance } = await example();
        if (preview) answer.prepend(preview);
        const body = { instances: [instance] };
        const { predictions } = await request("POST", `jobs/${job.id}/predict`, { body, signal: stop });
        const parts = declaration.answer;
        const boxes = parts.find(({ type }) => type === "boxes");
        if (boxes) answer.replaceChildren(await found(predictions[0][boxes.name], preview, picture, job));
        else if (isHighlighted(declaration)) result.replaceChildren(el("div", highlighted(job, instance, predictions)));
        else redraw(result, shown(predictions[0], parts));
      } catch (error) {
        if (stop.aborted) return;
        redraw(result, predictionProblem(error));
      }
    }
  }

  return el("div.stack", takesImages(job) ? pictureInput(ask) : textInput(job, ask), answers);
}

function pictureInput(ask) {
  async function onFiles(listing) {
    const files = (await listing).map(({ file }) => file);
    const note = files.length > MOST_PICTURES && `These are the first ${MOST_PICTURES}. \`hubtune predict\` takes any number.`;
    ask(files.slice(0, MOST_PICTURES).map((file) => () => pictureOf(file)), note);
  }
  return dropZone({ title: "Drop pictures here", accept: "image/*", onFiles });
}

async function pictureOf(file) {
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  const picture = el("img", { src: reader.result, alt: "", onerror: () => picture.remove() });
  return {
    picture,
    preview: el("figure", picture, el("figcaption", el("small.clamped", file.name))),
    instance: { b64: reader.result.split(",")[1] ?? "" },
  };
}

function textInput(job, ask) {
  const names = job.resolved.declaration.inputs.map(({ name }) => name);
  const fields = names.map((name) => frame(name, el("textarea", { rows: 3, dir: "auto" })));
  function onsubmit(event) {
    event.preventDefault();
    const texts = fields.map((field) => field.control.value);
    ask([() => ({ instance: texts.length > 1 ? texts : texts[0] })]);
  }
  return el("form.stack", { onsubmit }, fields.map((field) => field.node), el("div", el("button.primary", "Predict")));
}

async function found(predicted, preview, picture, job) {
  // The model reads some formats that a browser does not.
  const isShown = await picture.decode().then(() => true, () => false);
  if (!isShown) return el("div", preview, asText(predicted));
  const sample = { width: picture.naturalWidth, height: picture.naturalHeight, predicted };
  const boxed = boxedPicture(picture, sample, job.data?.classes ?? []);
  return el("div.stack", boxed, el("div.heading", preview.querySelector("small"), el("div.actions", scoreSlider(boxed))));
}

function shown(prediction, parts) {
  const views = { scores: ranking, number: (value, name) => stat(label(name), figure(value)) };
  const isRanked = parts.some(({ type }) => type === "scores"); // The ranking starts with the label.
  return parts
    .filter(({ type }) => !(isRanked && type === "label"))
    .map(({ name, type }) => (views[type] ?? asText)(prediction[name], name));
}

const asText = (value) => el("pre", { dir: "auto" }, typeof value === "string" ? value : JSON.stringify(value, null, 2));

function ranking(scores) {
  const likeliest = Object.entries(scores).sort((a, b) => b[1] - a[1]).slice(0, CLASSES_SHOWN);
  return el("ol.scores", { "aria-label": "Prediction" },
    likeliest.map(([name, score]) => el("li", el("span", name), bar(score, name), el("span", percent(score)))));
}
