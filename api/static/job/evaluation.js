// How the exported model did on the validation data: by class, and example by example.
import { get } from "../lib/api.js";
import { saveCsv } from "../lib/csv.js";
import { el, redraw } from "../lib/dom.js";
import { count, figure, label, percent } from "../lib/format.js";
import { artifactLink, hasEnded } from "../lib/jobs.js";
import { bar, button, card, emptyState, longTable } from "../parts/widgets.js";
import { confusionMatrix } from "./confusion.js";
import { isHighlighted } from "./highlights.js";
import { imageSamples, textSamples } from "./samples.js";
import { wrongAnswers } from "./wrong-answers.js";

export default function evaluationTab(id, signal) {
  const node = el("div.stack");
  let isDrawn = false;

  async function update(job) {
    if (isDrawn) return;
    if (!job.result) return redraw(node, noModel(job, "How the model does on the validation data appears"));
    const { data: artifacts } = await get(`jobs/${id}/artifacts`, {}, signal);
    const isKept = artifacts.some(({ name }) => name === "evaluation.json");
    const evaluation = isKept && (await get(artifactLink(job, "evaluation.json"), {}, signal));
    const classes = Object.entries(job.result.per_class);
    const { confusion = [], mistakes, texts = [], images = [], wrong_answers: wrong = [] } = evaluation || {};
    const { declaration } = job.resolved;
    const overview = [
      confusion.length > 0 && card("Confusion matrix", confusionMatrix(evaluation, signal)),
      classes.length > 0 && card("By class, weakest first", classTable(classes, declaration)),
    ].filter(Boolean);
    const parts = [
      overview.length > 0 && el("div.side-by-side", { class: (classes.length > 6 || overview.length < 2) && "wide" }, overview),
      confusion.length > 0 && card("Most confident mistakes", mistakeList(mistakes)),
      isKept && isHighlighted(declaration) && card("Worst mistakes", wrongAnswers(job, wrong)),
      texts.length > 0 && card("Samples", textSamples(texts, declaration)),
      images.length > 0 && card("Samples", imageSamples(images, evaluation.classes)),
    ].filter(Boolean);
    if (!parts.length) parts.push(emptyState("No evaluation", el("p", "This job kept only its overall scores.")));
    node.replaceChildren(...parts);
    isDrawn = true;
  }

  return { node, update };
}

export const noModel = (job, whatAppears) =>
  hasEnded(job)
    ? emptyState("No model", el("p", "This job ended without one."))
    : emptyState("No model yet", el("p", `${whatAppears} here when the job has succeeded.`));

function classTable(classes, { class_metrics: metrics, counted }) {
  const [first] = metrics;
  // A class with no validation example has no score, and comes last.
  const rank = ([, scores]) => (scores[first.name] ?? NaN) * (first.higher_is_better ? 1 : -1);
  return longTable(
    ["Class", `${label(counted)}#`, ...metrics.map(({ title }) => `${title}#`), ""],
    classes.sort((a, b) => isNaN(rank(a)) - isNaN(rank(b)) || rank(a) - rank(b)),
    ([name, scores]) => [
      name,
      count(scores.support),
      ...metrics.map((each) => (each.is_share ? percent : figure)(scores[each.name])),
      first.is_share && scores[first.name] != null && bar(scores[first.name], first.title),
    ],
  );
}

function mistakeList(mistakes) {
  if (!mistakes.length) return el("p.muted", "None: the model got every validation example right.");
  return [
    el("div.heading",
      el("small", "When a model is sure and wrong, it is often the label that needs another look."),
      el("div.actions", button("Download CSV", () => saveMistakes(mistakes))),
    ),
    el("ul.mistakes", { class: !mistakes[0].thumbnail && "of-texts" }, mistakes.map(mistake)),
  ];
}

function saveMistakes(mistakes) {
  saveCsv("mistakes.csv", [
    ["item", "label", "predicted", "confidence", "text"],
    ...mistakes.map((each) => [each.item, each.label, each.predicted, each.confidence, each.texts.join("\n")]),
  ]);
}

const mistake = ({ item, label, predicted, confidence, texts, thumbnail }) =>
  el("li",
    thumbnail && el("img", { src: `data:image/jpeg;base64,${thumbnail}`, alt: item }),
    texts.map((text) => el("blockquote", { dir: "auto" }, text)),
    el("div", el("span.muted", "Said "), el("strong", el("bdi", predicted)), el("span.muted", ` ${percent(confidence)}`)),
    el("div", el("span.muted", "Labelled "), el("bdi", label)),
    el("small.clamped", { title: item }, item),
  );
