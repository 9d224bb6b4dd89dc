// The model: any handle, or one of a few that are known to work well.
import { el, redraw } from "../lib/dom.js";
import { button } from "../parts/widgets.js";
import { frame, textInput } from "../parts/field.js";

// The first of each kind is filled in for data of that kind.
const SUGGESTED = [
  ["images", "ResNet-18", "Quick, even without a GPU", "hf://timm/resnet18.a1_in1k"],
  ["images", "DINOv2 small", "Strong with few photos", "hf://facebook/dinov2-small"],
  ["images", "ViT base", "Large; best on a GPU", "hf://google/vit-base-patch16-224"],
  ["text", "MiniLM", "Quick; for English", "hf://sentence-transformers/all-MiniLM-L6-v2"],
  ["text", "DistilBERT", "Medium; for English", "hf://distilbert/distilbert-base-uncased"],
  ["text", "RoBERTa base", "Large; best on a GPU", "hf://FacebookAI/roberta-base"],
  ["writing", "BART base", "Summaries and titles", "hf://facebook/bart-base"],
  ["chats", "SmolLM2 135M", "Chats and instructions", "hf://HuggingFaceTB/SmolLM2-135M-Instruct"],
  ["boxes", "ResNet-50", "Finds objects, as does ResNet-18", "hf://timm/resnet50.a1_in1k"],
  ["questions", "DistilBERT SQuAD", "Answers from a passage", "hf://distilbert/distilbert-base-cased-distilled-squad"],
  ["tables", "MiniLM L12", "Answers from a table", "hf://sentence-transformers/all-MiniLM-L12-v2"],
  ["entities", "BERT NER", "Finds names in English", "hf://dslim/bert-base-NER"],
].map(([kind, name, note, handle]) => ({ kind, name, note, handle }));

export function modelField() {
  const input = textInput({ placeholder: "Pick one above, or paste a handle", oninput: draw });
  const choices = el("div.choices", { role: "group", "aria-label": "Suggested models" });
  const help = "A TF Hub or Kaggle URL, `hf://owner/name`, or `job://ID` to start from an earlier job.";
  let guessed = "";

  function draw() {
    redraw(choices, SUGGESTED.map(({ kind, name, note, handle }) =>
      button([el("strong", name, el("span.tag", kind)), el("small", note)], () => choose(handle), {
        "aria-pressed": String(input.value.trim() === handle),
      })));
  }

  function write(handle) {
    input.value = handle;
    draw();
  }

  function choose(handle) {
    guessed = "";
    input.value = handle;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  draw();
  return {
    ...frame("model", input, help, [choices, input]),
    read: () => input.value.trim(),
    write,
    /** Never replaces the user's own choice. */
    suggestFor(kind) {
      if (input.value === guessed) write((guessed = SUGGESTED.find((each) => each.kind === kind)?.handle ?? ""));
    },
  };
}
