// From trained to used: try the model, download it, and load it in code.
import { get } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { artifactLink } from "../lib/jobs.js";
import { button, card, codeBlock, prose, table } from "../parts/widgets.js";
import { noModel } from "./evaluation.js";
import { snippets } from "./snippets.js";
import { tryModel } from "./try-model.js";

// In the order shown.
const ARTIFACTS = new Map([
  ["saved_model.tar.gz", "For TensorFlow and TensorFlow Serving"],
  ["model.onnx", "For ONNX Runtime"],
  ["tokenizer.json", "Turns texts into the inputs of `model.onnx`"],
  ["onnx_model.py", "Runs `model.onnx` from raw inputs to answers"],
  ["onnx_model.json", "The settings that `onnx_model.py` reads"],
  ["model.keras", "For Keras 3"],
  ["model.tflite", "For phones and small devices"],
  ["labels.txt", "The classes, in the order of their numbers"],
  ["model_card.md", "The data, settings, versions and figures"],
  ["evaluation.json", "How it did on the validation data"],
  ["suspect_labels.csv", "Examples whose label is probably wrong"],
  ["tensorboard.tar.gz", "The curves, for TensorBoard"],
  ["weights.safetensors", "What `job://ID` starts from"],
]);

export default function useTab(id, signal) {
  const node = el("div");
  let isDrawn = false;

  async function update(job) {
    if (isDrawn) return;
    if (!job.result) return redraw(node, noModel(job, "A box to try the model, its files and code to load it appear"));
    const { data: artifacts } = await get(`jobs/${id}/artifacts`, {}, signal);
    node.replaceChildren(el("div.side-by-side.uneven",
      card("Try it", tryModel(job, signal)),
      el("div.stack",
        card("Load it in your code", codeChooser(snippets(job, artifacts.map(({ name }) => name)))),
        card("Downloads", downloads(job, artifacts)),
      ),
    ));
    isDrawn = true;
  }

  return { node, update };
}

function codeChooser(samples) {
  const [choices, sample] = [el("div.segments"), el("div")];
  function choose(chosen, code) {
    redraw(choices, samples.map(([title, text]) =>
      button(title, () => choose(title, text), { "aria-pressed": String(title === chosen) })));
    sample.replaceChildren(codeBlock(code));
  }
  choose(...samples[0]);
  return el("div.stack", choices, sample);
}

function downloads(job, artifacts) {
  const order = [...new Set([...ARTIFACTS.keys(), ...artifacts.map(({ name }) => name)])];
  artifacts.sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  return table(["File", "Size#"], artifacts.map(({ name, size, sha256 }) => [
    [
      el("a", { href: artifactLink(job, name), download: true, title: `SHA-256 ${sha256}` }, name),
      el("small", prose(ARTIFACTS.get(name) ?? "")),
    ],
    bytes(size),
  ]));
}
