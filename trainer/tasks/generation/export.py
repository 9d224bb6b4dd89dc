"""A language model with its best weights, from raw text to text."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Evaluation, TextSample

from ...channel import Report
from ...data.examples import Split
from ...exported import About, ExportedModel, save_model
from ...exports.export import Export, Scored, scoring_batches
from ...models.language import lora
from ...models.language.model import TEXTS, LanguageModel
from ...models.registry import load_model
from ...training.batches import inference_batches
from ...weights import Arrays, write_weights
from ..loading import model_request
from .feed import first_targets, limits_of, tokenizer_for
from .scores import metrics_of, rouge_l, sampled_rows, targets_of

ROWS_AT_ONCE = 8
SAMPLES_SHOWN = 48
PREVIEW_CHARACTERS = 2000


def write_texts(saved: ExportedModel, sources: list[bytes], report: Report) -> list[str]:
    """Sources of a like length go together, as a batch takes as long as its longest."""
    texts: dict[int, bytes] = {}
    lengths = np.array([*map(len, sources)])
    for rows in inference_batches(np.arange(len(sources)), ROWS_AT_ONCE, lengths):
        texts |= dict(zip(rows, saved([sources[row] for row in rows])["text"], strict=True))
        report(f"The export has written {len(texts):,} of {len(sources):,} texts")
    return [texts[row].decode() for row in range(len(sources))]


class GeneratorExport(Export):
    model: LanguageModel

    def __init__(self, order: TrainOrder, weights: Arrays) -> None:
        with tf.device("CPU:0"):
            model = load_model(model_request(order))
        assert isinstance(model, LanguageModel)
        super().__init__(
            order, lora.merged(model, weights) if order.resolved.lora_rank else weights
        )
        self.model = model
        write_weights(model.weights, self.weights)

    def save(self, folder: Path) -> None:
        model, resolved = self.model, self.order.resolved
        (source, target), tokenize = limits_of(resolved), tokenizer_for(model, resolved)
        losses = tf.function(
            lambda sources, targets: model.losses(*tokenize(sources, targets)),
            input_signature=[TEXTS, TEXTS],
            autograph=False,
        )
        save_model(
            model.kept,
            lambda raw: {"text": model.texts(model.generate(model.prompts(raw, source), target))},
            About(task=resolved.task),
            folder,
            losses=losses,
        )

    def score(self, saved: ExportedModel, split: Split, report: Report) -> Scored:
        losses = [
            saved.losses(split.read("input", rows), first_targets(split, rows))
            for rows in scoring_batches(split, ROWS_AT_ONCE, report)
        ]
        texts = write_texts(saved, split.read("input", sampled_rows(split)), report)
        evaluation = Evaluation(texts=_samples(split, texts[:SAMPLES_SHOWN]))
        return Scored(metrics_of(losses, split, texts), evaluation)


def _samples(split: Split, texts: list[str]) -> list[TextSample]:
    rows = np.arange(len(texts))
    columns = split.read("origin", rows), split.read("input", rows), targets_of(split, rows), texts
    return [
        TextSample(
            item=origin.decode(errors="replace"),
            source=source.decode()[:PREVIEW_CHARACTERS],
            targets=[each[:PREVIEW_CHARACTERS] for each in targets],
            prediction=text,
            rouge_l=rouge_l(text, targets),
        )
        for origin, source, targets, text in zip(*columns, strict=True)
    ]
