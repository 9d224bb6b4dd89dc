"""A classifier with its best weights, from raw inputs to scores."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Evaluation, Mistake

from ...channel import Report
from ...data.examples import Split, read_classes
from ...exported import About, ExportedModel, save_model
from ...exports.export import Export, Scored, raw_inputs, scoring_batches
from ...models.model import Tensors
from ...models.registry import load_model
from ...weights import Arrays, variables_of, write_weights
from ..loading import inference_rows, model_request
from .head import Head
from .inputs import Inputs
from .scores import Scores

MISTAKES_SHOWN = 48


class ClassifierExport(Export):
    def __init__(self, order: TrainOrder, inputs: type[Inputs], weights: Arrays) -> None:
        super().__init__(order, weights)
        resolved, classes = order.resolved, read_classes(order.examples_dir)
        pairs = len(resolved.declaration.inputs) == 2
        self._about = About(task=resolved.task, classes=classes, pairs=pairs)
        with tf.device("CPU:0"):
            self.model = load_model(model_request(order))
            self._head = Head(resolved.feature_size, len(classes), resolved)
        self._inputs = inputs(self.model)
        self._tunable = [*self._head.trainable, *self.model.weights]
        write_weights([*self._tunable, *self._head.fixed], weights)

    def save(self, folder: Path) -> None:
        def serve(raw: tf.Tensor) -> dict[str, tf.Tensor]:
            scores = tf.nn.softmax(self._head(self._inputs.encode_raw(raw)))
            label = tf.gather(self._about.classes, tf.argmax(scores, axis=1))
            return {"label": label, "scores": scores}

        save_model(
            self.model.kept,
            serve,
            self._about,
            folder,
            trainable_variables=variables_of(self._tunable),
            variables=variables_of([*self._tunable, *self._head.fixed]),
            regularization_losses=[],
            **self._inputs.reusable(self._head),
        )

    def as_keras(self) -> keras.Model:
        inputs, features = self._inputs.keras_features()
        return keras.Model(inputs, self._head.keras_probabilities(features), name="classifier")

    def outputs(self, inputs: tf.Tensor | Tensors) -> Tensors:
        return {"scores": tf.nn.softmax(self._head(self.model(inputs)))}

    def samples(self, split: Split) -> list[Any]:
        return [*super().samples(split), *self._inputs.hard_samples(self._about)]

    def score(self, saved: ExportedModel, split: Split, report: Report) -> Scored:
        scores, classes = Scores(split.labels), self._about.classes
        for rows in scoring_batches(split, inference_rows(self.order), report):
            scores.add(rows, saved(raw_inputs(split, rows))["scores"])
        rows = scores.most_confident_mistakes(MISTAKES_SHOWN)
        shown = zip(rows, split.read("origin", rows), raw_inputs(split, rows), strict=True)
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
        return Scored(scores.metrics(), evaluation, scores.per_class(classes))
