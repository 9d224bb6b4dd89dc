// A box to ask a model about a passage or a table. Each question follows on from those before it.
import { request } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { parseTable } from "../lib/delimited.js";
import { dropZone } from "../parts/drop-zone.js";
import { frame, textInput } from "../parts/field.js";
import { bar, button, problem } from "../parts/widgets.js";
import { highlighted, inWords, partOf, turnList } from "./highlights.js";

const LARGEST_TABLE_BYTES = 5e6;

export function conversation(job, signal) {
  const { inputs, answer: parts } = job.resolved.declaration;
  const [subjectPart, turnsPart] = [partOf(inputs, "passage", "table"), partOf(inputs, "turns")];
  const cellsPart = partOf(parts, "cells");
  const subject = (subjectPart.type === "table" ? tableField : passageField)(subjectPart.name);
  const question = frame(inputs[0].name, textInput({ dir: "auto", required: true }));
  const afresh = button("Start afresh", () => {
    forget();
    question.control.focus();
  });
  const [earlier, latest] = [el("div"), el("div.stack.latest", { "aria-live": "polite" })];
  let turns;
  let asking = new AbortController();

  function remember(all) {
    turns = all;
    afresh.hidden = !turns.length;
    redraw(question.note, turns.length > 0 && "The next question follows on from those below.");
  }

  function forget() {
    asking.abort();
    remember([]);
    subject.showError(null);
    earlier.replaceChildren();
    latest.replaceChildren();
  }

  async function onsubmit(event) {
    event.preventDefault();
    const asked = question.control.value;
    const instance = { [question.param]: asked };
    try {
      instance[subjectPart.name] = subject.read();
    } catch (error) {
      subject.showError(error);
      return subject.control.focus();
    }
    if (turns.length) instance[turnsPart.name] = turns;
    asking.abort();
    asking = new AbortController();
    const stop = AbortSignal.any([signal, asking.signal]);
    const show = (...nodes) => latest.replaceChildren(el("div", el("h3", { dir: "auto" }, asked), nodes));
    redraw(earlier, turnList(turns));
    show(!turns.length && el("small", "The first answer takes longer, while the model loads."), bar(null, "Predicting"));
    try {
      const body = { instances: [instance] };
      const { predictions: [prediction] } = await request("POST", `jobs/${job.id}/predict`, { body, signal: stop });
      show(highlighted(job, instance, [prediction]));
      const cells = cellsPart && { cells: prediction[cellsPart.name] };
      if (turnsPart) remember([...turns, { question: asked, answer: inWords(prediction, parts), ...cells }]);
      if (question.control.value === asked) question.control.value = "";
    } catch (error) {
      if (!stop.aborted) show(predictionProblem(error));
    }
  }

  subject.control.oninput = forget; // The earlier answers were about something else.
  forget();
  return el("div.stack",
    el("form.stack", { onsubmit }, subject.node, question.node, el("div.actions", el("button.primary", "Ask"), afresh)),
    earlier,
    latest,
  );
}

/** The API's words for a bad instance are about its JSON. */
export const predictionProblem = (error) =>
  problem(error.code === "invalid_instance" ? { message: error.message.replace(/^Instance 0/, "This") } : error);

function passageField(name) {
  const control = el("textarea", { rows: 7, dir: "auto", required: true });
  return { ...frame(name, control), read: () => control.value };
}

function tableField(name) {
  const control = el("textarea.cells", { rows: 6, wrap: "off", spellcheck: "false", required: true });
  const zone = dropZone({ title: "Or drop a CSV or TSV file here", accept: ".csv,.tsv,.tab,.txt", onFiles });
  const field = frame(name, control, "Paste CSV, or cells from a spreadsheet. The first row is the header.", [control, zone]);

  async function onFiles(listing) {
    try {
      control.value = await textOf((await listing).map(({ file }) => file));
      control.dispatchEvent(new Event("input"));
    } catch (error) {
      field.showError(error);
    }
  }
  return { ...field, read: () => parseTable(control.value) };
}

async function textOf(files) {
  if (files.length !== 1) throw new Error("Choose one file.");
  const [file] = files;
  if (file.size > LARGEST_TABLE_BYTES) throw new Error(`${file.name} is too large to try here.`);
  const text = await file.text();
  if (/[\0\ufffd]/.test(text)) throw new Error(`${file.name} is not UTF-8 text. Save it as "CSV UTF-8", or paste its cells.`);
  return text;
}
