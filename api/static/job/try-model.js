// A box to try a job's model on pictures or text.
import { request } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { inUnits, label, percent } from "../lib/format.js";
import { takesImages } from "../lib/jobs.js";
import { showAtField } from "../new-job/form.js";
import { dropZone } from "../parts/drop-zone.js";
import { frame } from "../parts/field.js";
import { bar, stat, warning } from "../parts/widgets.js";
import { boxedPicture, scoreSlider } from "./boxes.js";
import { chat } from "./chat.js";
import { conversation, predictionProblem } from "./conversation.js";
import { highlighted, isHighlighted, partOf } from "./highlights.js";
import { labelList } from "./mistakes.js";
import { aboutReply, samplingSettings, writesText } from "./sampling.js";

const MOST_PICTURES = 12;
const CLASSES_SHOWN = 5;

export function tryModel(job, signal) {
  const { declaration } = job.resolved;
  if (declaration.keyed && isHighlighted(declaration)) return conversation(job, signal);
  if (partOf(declaration.inputs, "messages")) return chat(job, signal);
  const settings = writesText(declaration) ? samplingSettings() : null;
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
        const body = { instances: [instance], ...settings?.read() };
        const { predictions } = await request("POST", `jobs/${job.id}/predict`, { body, signal: stop });
        const boxes = partOf(declaration.answer, "boxes");
        if (boxes) answer.replaceChildren(await found(predictions[0][boxes.name], preview, picture, job));
        else if (isHighlighted(declaration)) result.replaceChildren(el("div", highlighted(job, instance, predictions)));
        else redraw(result, shown(predictions[0], job), aboutReply(predictions[0]));
      } catch (error) {
        if (stop.aborted) return;
        redraw(result, !showAtField(settings?.fields ?? [], error) && predictionProblem(error));
      }
    }
  }

  return el("div.stack", takesImages(job) ? pictureInput(ask) : textInput(job, ask, settings), answers);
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

function textInput(job, ask, settings) {
  const names = job.resolved.declaration.inputs.map(({ name }) => name);
  const fields = names.map((name) => frame(name, el("textarea", { rows: 3, dir: "auto" })));
  function onsubmit(event) {
    event.preventDefault();
    const texts = fields.map((field) => field.control.value);
    ask([() => ({ instance: texts.length > 1 ? texts : texts[0] })]);
  }
  return el("form.stack", { onsubmit }, fields.map((field) => field.node), settings?.node, el("div", el("button.primary", "Predict")));
}

async function found(predicted, preview, picture, job) {
  // The model reads some formats that a browser does not.
  const isShown = await picture.decode().then(() => true, () => false);
  if (!isShown) return el("div", preview, asText(predicted));
  const sample = { width: picture.naturalWidth, height: picture.naturalHeight, predicted };
  const boxed = boxedPicture(picture, sample, job.data?.classes ?? []);
  return el("div.stack", boxed, el("div.heading", preview.querySelector("small"), el("div.actions", scoreSlider(boxed))));
}

function shown(prediction, job) {
  const parts = job.resolved.declaration.answer;
  const views = {
    labels: (labels) => el("p.verdict", labelList(labels)),
    scores: (scores) => ranking(scores, prediction[partOf(parts, "labels")?.name]),
    number: (value, name) => stat(label(name), inUnits(job.data?.values)(value)),
  };
  const isRanked = parts.some(({ type }) => type === "scores"); // The ranking starts with the label.
  return parts
    .filter(({ type }) => !(isRanked && type === "label"))
    .map(({ name, type }) => (views[type] ?? asText)(prediction[name], name));
}

const asText = (value) => el("pre", { dir: "auto" }, typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** Where each label has a threshold of its own, the `chosen` ones need not be the likeliest. */
function ranking(scores, chosen) {
  const ranked = Object.entries(scores).sort((a, b) => b[1] - a[1]);
  const isChosen = (name) => (chosen ?? [ranked[0][0]]).includes(name);
  const likeliest = ranked.filter(([name], place) => place < CLASSES_SHOWN || isChosen(name));
  return el("ol.scores", { "aria-label": "Prediction" },
    likeliest.map(([name, score]) => el("li", { class: isChosen(name) && "picked" }, el("span", name), bar(score, name), el("span", percent(score)))));
}
