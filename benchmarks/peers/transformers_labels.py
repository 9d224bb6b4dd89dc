"""Scores hubtune's predictions with outside scorers and, given a model, makes transformers' own."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import torch
import transformers as hf
from seqeval import metrics

LONGEST_ANSWER = 30


def span_picker(folder):
    """The usual recipe: windows of 384 tokens, and the top sum of a start's and an end's logit."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForQuestionAnswering.from_pretrained(folder)
    windows = {"max_length": 384, "stride": 128, "return_overflowing_tokens": True}

    def pick(question, passage, _):
        found = []
        for window in tokenizer(question, passage, truncation="only_second", **windows).encodings:
            out = model(torch.tensor([window.ids]))
            inside = torch.tensor([each == 1 for each in window.sequence_ids])
            allowed = (inside[:, None] & inside).triu().tril(LONGEST_ANSWER - 1)
            sums = (out.start_logits.T + out.end_logits).masked_fill(~allowed, -torch.inf)
            first, last = divmod(int(sums.argmax()), len(sums))
            found.append((sums.max(), passage[window.offsets[first][0] : window.offsets[last][1]]))
        return max(found)[1]

    return pick


def official_scores(asked, answer):
    """`answer` takes a question, its passage and the earlier questions."""
    data, path = json.loads(asked.file.read_text())["data"], asked.ours.with_name("answers.json")
    copy = path.with_name("questions.json")
    if "story" in data[0]:
        answers = []
        for story in data:
            story.setdefault("additional_answers", {})  # The scorer needs the key.
            texts = [each["input_text"].strip() for each in story["questions"]]
            for at, text in enumerate(texts):
                own = answer(text, story["story"], tuple(texts[:at])) or "unknown"
                answers.append({"id": story["id"], "turn_id": at + 1, "answer": own})
        arguments = ["--data-file", copy, "--pred-file", path]
    else:
        paragraphs = [each for article in data for each in article["paragraphs"]]
        answers = {
            each["id"]: answer(each["question"].strip(), paragraph["context"], ())
            for paragraph in paragraphs
            for each in paragraph["qas"]
        }
        for each in (each for paragraph in paragraphs for each in paragraph["qas"]):
            each["answers"] = {"text": [one["text"] for one in each["answers"]]}
        arguments = [copy, path]
    copy.write_text(json.dumps({"data": data}))
    path.write_text(json.dumps(answers))
    scores = json.loads(subprocess.check_output([sys.executable, asked.scorer, *arguments]))
    return scores.get("overall") or {name: scores[name] for name in ("f1", "exact")}


def of_questions(asked, rows):
    ours = {(q, passage, tuple(t[0] for t in turns)): own for (q, passage, turns, _), own in rows}
    print("the official scorer, on those:", official_scores(asked, lambda *k: ours[k]["answer"]))
    if asked.model:
        print(
            "transformers, without earlier turns:", official_scores(asked, span_picker(asked.model))
        )


def tags_of(entities, words):
    tags = ["O"] * len(words)
    for each in entities:
        inside = [at for at, (start, _) in enumerate(words) if each["start"] <= start < each["end"]]
        for at in inside:
            tags[at] = f"{'B' if at == inside[0] else 'I'}-{each['label']}"
    return tags


def of_entities(asked, rows):
    ours = {text: (own["entities"], words) for (text, _, words), own in rows}
    sentences = re.split(r"\n\s*\n", asked.file.read_text().strip())
    columns = [
        [*zip(*(line.split() for line in each.split("\n")), strict=True)] for each in sentences
    ]
    known = [(" ".join(each[0]), [*each[-1]]) for each in columns if " ".join(each[0]) in ours]
    pair = [tags for _, tags in known], [tags_of(*ours[text]) for text, _ in known]
    scores = {n: getattr(metrics, f"{n}_score")(*pair) for n in ("f1", "precision", "recall")}
    print(f"seqeval, on {len(known)} of those:", scores)
    if asked.model:
        tagger = hf.pipeline("token-classification", str(asked.model), aggregation_strategy="first")
        same = count = 0
        for text, (entities, _) in ours.items():
            theirs = [(each["entity_group"], each["start"], each["end"]) for each in tagger(text)]
            own = [(each["label"], each["start"], each["end"]) for each in entities]
            same, count = same + (own == theirs), count + len(theirs)
            if own != theirs:
                print(f"{text!r}: ours {own}, theirs {theirs}")
        print(f"transformers finds {count} entities; {same} of {len(ours)} sentences are the same")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("file", "ours", "--scorer", "--model"):
        parser.add_argument(name, type=Path)
    asked = parser.parse_args()
    rows = json.loads(asked.ours.read_text())
    with torch.no_grad():
        (of_entities if "entities" in rows[0][1] else of_questions)(asked, rows)
