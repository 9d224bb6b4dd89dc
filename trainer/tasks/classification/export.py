"""A classifier with its best weights: built again in float32, on the CPU, outside the strategy."""

from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Evaluation, Mistake, Result

from ...data.examples import Split, read_classes
from ...exported import About, ExportedModel, save_model
from ...models.registry import load_model
from ...training.batches import Rows, inference_batches
from ...weights import Arrays, variables_of, write_weights
from ..export_files import write_evaluation, write_job_weights, write_labels
from ..loading import inference_rows, model_request
from ..task import Report
from .head import Head
from .inputs import Inputs
from .scores import Scores

MISTAKES_SHOWN = 48
SAMPLES_CHECKED = 8


class ClassifierExport:
    def __init__(self, order: TrainOrder, inputs: type[Inputs], weights: Arrays) -> None:
        self._order = order
        self._weights = weights
        self._validation = Split(order.examples_dir / "validation")
        self._about = About(
            task=order.resolved.task,
            classes=read_classes(order.examples_dir),
            pairs=self._validation.has("input_pair"),
        )
        with tf.device("CPU:0"):
            self.encoder = load_model(model_request(order))
            self._head = Head(order.resolved.feature_size, len(self._about.classes), order.resolved)
        self._inputs = inputs(self.encoder)
        self._tunable = [*self._head.trainable, *self.encoder.weights]
        write_weights([*self._tunable, *self._head.fixed], weights)

    @property
    def portable(self) -> Self:
        return self

    def probabilities(self, features: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(self._head(features))

    def save(self, folder: Path) -> None:
        def serve(raw: tf.Tensor) -> dict[str, tf.Tensor]:
            scores = self.probabilities(self._inputs.encode_raw(raw))
            label = tf.gather(self._about.classes, tf.argmax(scores, axis=1))
            return {"label": label, "scores": scores}

        root = tf.__internal__.tracking.AutoTrackable()
        root.kept = list(self.encoder.kept)
        root.trainable_variables = variables_of(self._tunable)
        root.variables = variables_of([*self._tunable, *self._head.fixed])
        root.regularization_losses = []
        self._inputs.make_reusable(root, self._head)
        save_model(root, serve, self._about, folder)

    def as_keras(self) -> keras.Model:
        inputs, features = self._inputs.keras_features()
        return keras.Model(inputs, self._head.keras_probabilities(features), name="classifier")

    def samples(self) -> list[Any]:
        count = len(self._validation)
        rows = np.unique(np.linspace(0, count - 1, SAMPLES_CHECKED, dtype=np.int64))
        return [*self._raw(self._validation, rows), *self._inputs.hard_samples(self._about)]

    def score(
        self, saved: ExportedModel, best_step: int, report: Report
    ) -> tuple[Result, list[Path]]:
        validation = self._scores(saved, self._validation, report)
        test = self._order.examples_dir / "test"
        result = Result(
            metrics=validation.metrics(),
            test_metrics=self._scores(saved, Split(test), report).metrics()
            if test.is_dir()
            else None,
            per_class=validation.per_class(self._about.classes),
            best_step=best_step,
        )
        return result, [
            write_labels(self._order, self._about.classes),
            self._evaluation(validation),
            write_job_weights(self._order, self._about.classes, self._weights),
        ]

    def _raw(self, split: Split, rows: Rows) -> list[Any]:
        raw = split.read("input", rows)
        if self._about.pairs:
            return list(zip(raw, split.read("input_pair", rows), strict=True))
        return raw

    def _scores(self, saved: ExportedModel, split: Split, report: Report) -> Scores:
        scores, done = Scores(split.labels), 0
        every_row = np.arange(len(split))
        for rows in inference_batches(every_row, inference_rows(self._order), split.sizes("input")):
            scores.add(rows, saved(self._raw(split, rows))["scores"])
            done += len(rows)
            report(f"Scored the export on {done:,} of {len(split):,} {split.name} examples")
        return scores

    def _evaluation(self, scores: Scores) -> Path:
        split, classes = self._validation, self._about.classes
        rows = scores.most_confident_mistakes(MISTAKES_SHOWN)
        shown = zip(rows, split.read("origin", rows), self._raw(split, rows), strict=True)
        mistakes = [
            Mistake(
                item=origin.decode(errors="replace"),
                label=classes[split.labels[row]],
                predicted=classes[scores.predicted[row]],
                confidence=scores.confidence[row],
                **self._inputs.preview(raw),
            )
            for row, origin, raw in shown
        ]
        evaluation = Evaluation(classes=classes, confusion=scores.confusion(), mistakes=mistakes)
        return write_evaluation(self._order, evaluation)
