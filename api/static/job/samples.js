// What a language model wrote, or a detector found, beside the right answers.
import { saveCsv } from "../lib/csv.js";
import { el } from "../lib/dom.js";
import { dotted, label, metric } from "../lib/format.js";
import { messageList } from "../parts/messages.js";
import { button } from "../parts/widgets.js";
import { boxedPicture, scoreSlider } from "./boxes.js";

export function textSamples(samples, { metrics }) {
  const names = metrics.map(({ name }) => name).filter((name) => name in samples[0]);
  const figures = (sample) => names.map((name) => `${label(name)} ${metric(name, sample[name])}`);
  const others = samples.some(({ untuned }) => untuned != null) ? [...names, "untuned"] : names;
  const save = () => saveCsv("samples.csv", [
    ["item", "source", "target", "prediction", ...others],
    ...samples.map((each) => [each.item, each.source, each.targets.join("\n"), each.prediction, ...others.map((name) => each[name])]),
  ]);
  const passage = (title, texts) => el("div", el("small", title), texts.map((text) => el("p", { dir: "auto" }, text)));
  return [
    el("div.heading", el("small", "A seeded sample of the validation data."), el("div.actions", button("Download CSV", save))),
    el("ul.samples", samples.map(({ item, source, targets, prediction, messages = [], untuned, ...sample }) =>
      el("li",
        el("div",
          el("small.clamped", { title: item }, item),
          messages.length ? messageList(messages) : el("blockquote", { dir: "auto", tabindex: 0 }, source),
        ),
        untuned != null && passage("Before tuning", [untuned]),
        passage(dotted(untuned == null ? "Predicted" : "After tuning", ...figures(sample)), [prediction]),
        passage(targets.length > 1 ? "Targets" : "Target", targets),
      ))),
  ];
}

export function imageSamples(samples, classes) {
  const pictures = el("ul.detections", samples.map((sample) =>
    el("li",
      boxedPicture(el("img", { src: `data:image/jpeg;base64,${sample.thumbnail}`, alt: sample.item }), sample, classes),
      el("small.clamped", { title: sample.item }, sample.item),
    )));
  return [
    el("div.heading", el("small", "Solid boxes are the model's, and dashed ones are the labels."), el("div.actions", scoreSlider(pictures))),
    pictures,
  ];
}
