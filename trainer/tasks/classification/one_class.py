"""One class for each example: a softmax, and cross-entropy."""

from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.reports import Evaluation, Mistake, Resolved

from ...data.examples import Split
from ...exports.export import Scored
from ...models.model import Tensors
from ...training.batches import Rows
from ...training.protocols import Outputs, Validation
from .scores import Scores
from .target import MISTAKES_SHOWN, Batches, Show, Target


class OneClass(Target):
    spec = tf.TensorSpec([None], tf.int32)
    output = "scores"

    def __init__(self, resolved: Resolved, classes: list[str], train: Split) -> None:
        self.width, self._classes, self._labels = len(classes), classes, train.labels
        by_class = resolved.class_weight or {}
        self._class_weights = np.array([by_class.get(name, 1) for name in classes], np.float32)

    def truths(self, rows: Rows) -> NDArray[Any]:
        return self._labels[rows]

    def losses(self, truths: tf.Tensor, logits: tf.Tensor, margin: float) -> tf.Tensor:
        logits -= tf.one_hot(truths, self.width, margin)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(truths, logits)
        return losses * tf.gather(self._class_weights, truths)

    def activation(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(logits)

    def validate(self, split: Split, batches: Batches) -> Validation:
        scores = _scores(split, batches)
        return scores.validation()._replace(
            replicates=partial(scores.replicates, split, self._classes)
        )

    def outputs(self, logits: tf.Tensor) -> Tensors:
        return {"scores": self.activation(logits)}

    def served(self, logits: tf.Tensor) -> Tensors:
        scores = self.activation(logits)
        return {"label": tf.gather(self._classes, tf.argmax(scores, axis=1)), "scores": scores}

    def keras_outputs(self, logits: keras.KerasTensor) -> Any:
        return keras.layers.Softmax(name="scores")(logits)

    def score(self, split: Split, batches: Batches, show: Show) -> Scored:
        scores, classes = _scores(split, batches), self._classes
        mistakes = [
            Mistake(
                label=classes[split.labels[row]],
                predicted=classes[scores.predicted[row]],
                confidence=scores.confidence[row],
                **show(row),
            )
            for row in scores.most_confident_mistakes(MISTAKES_SHOWN)
        ]
        evaluation = Evaluation(classes=classes, confusion=scores.confusion(), mistakes=mistakes)
        replicates = partial(scores.replicates, split, classes)
        return Scored(scores.metrics(), evaluation, scores.per_class(classes), replicates)

    @staticmethod
    def predictions(served: dict[str, Outputs], classes: list[str]) -> list[dict[str, Any]]:
        return [
            {
                "label": classes[row.argmax()],
                "scores": dict(zip(classes, row.tolist(), strict=True)),
            }
            for row in served["scores"]
        ]


def _scores(split: Split, batches: Batches) -> Scores:
    scores = Scores(split.labels)
    for rows, probabilities in batches:
        scores.add(rows, probabilities)
    return scores
