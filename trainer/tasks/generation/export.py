"""A language model with its best weights, from raw text to text."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Evaluation, Result, TextSample

from ...data.examples import Split
from ...exported import About, ExportedModel, save_model
from ...models.language import lora
from ...models.language.model import TEXTS, LanguageModel
from ...models.registry import load_model
from ...training.batches import inference_batches
from ...weights import Arrays, write_weights
from ..export_files import write_evaluation, write_job_weights
from ..loading import model_request
from ..task import Report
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


class GeneratorExport:
    portable = None

    def __init__(self, order: TrainOrder, weights: Arrays) -> None:
        with tf.device("CPU:0"):
            model = load_model(model_request(order))
        assert isinstance(model, LanguageModel)
        self._order, self._model = order, model
        self._weights = lora.merged(model, weights) if order.resolved.lora_rank else weights
        write_weights(model.weights, self._weights)

    def save(self, folder: Path) -> None:
        model, resolved = self._model, self._order.resolved
        (source, target), tokenize = limits_of(resolved), tokenizer_for(model, resolved)
        root = tf.__internal__.tracking.AutoTrackable()
        root.kept = list(model.kept)
        root.losses = tf.function(
            lambda sources, targets: model.losses(*tokenize(sources, targets)),
            input_signature=[TEXTS, TEXTS],
            autograph=False,
        )
        save_model(
            root,
            lambda raw: {"text": model.texts(model.generate(model.prompts(raw, source), target))},
            About(task=resolved.task),
            folder,
        )

    def score(
        self, saved: ExportedModel, best_step: int, report: Report
    ) -> tuple[Result, list[Path]]:
        order, test = self._order, self._order.examples_dir / "test"
        validation = Split(order.examples_dir / "validation")
        metrics, texts = _scores(saved, validation, report)
        result = Result(
            metrics=metrics,
            test_metrics=_scores(saved, Split(test), report)[0] if test.is_dir() else None,
            best_step=best_step,
        )
        evaluation = Evaluation(texts=_samples(validation, texts[:SAMPLES_SHOWN]))
        return result, [
            write_evaluation(order, evaluation),
            write_job_weights(order, [], self._weights),
        ]


def _scores(
    saved: ExportedModel, split: Split, report: Report
) -> tuple[dict[str, float], list[str]]:
    losses, done = [], 0
    for rows in inference_batches(np.arange(len(split)), ROWS_AT_ONCE, split.sizes("input")):
        losses.append(saved.losses(split.read("input", rows), first_targets(split, rows)))
        done += len(rows)
        report(f"Scored the export on {done:,} of {len(split):,} {split.name} examples")
    texts = write_texts(saved, split.read("input", sampled_rows(split)), report)
    return metrics_of(losses, split, texts), texts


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
