"""A classifier's metrics, gathered batch by batch."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_fscore_support

from hubtune.reports import ClassScores, Replicates

from ...data.examples import Split
from ...training.batches import Rows
from ...training.protocols import Estimate, Validation
from ..replicates import ALL, Groups, Kept, names_of

_COIN_VARIANCE = 0.25
"""A few right answers in a row do not show that all will be."""
_FEWEST_FOR_A_LOSS = 4


class Scores:
    def __init__(self, labels: NDArray[np.int32]) -> None:
        self._labels = labels
        self.predicted = np.zeros_like(labels)
        self.confidence = np.zeros(len(labels))
        self._losses = np.zeros(len(labels))

    def add(self, rows: Rows, probabilities: NDArray[np.float32]) -> None:
        self.predicted[rows] = probabilities.argmax(axis=1)
        self.confidence[rows] = probabilities.max(axis=1)
        right = probabilities[np.arange(len(rows)), self._labels[rows]]
        self._losses[rows] = -np.log(np.maximum(right, np.finfo(np.float32).tiny))

    def metrics(self, kept: Kept = ALL) -> dict[str, float]:
        """The averages over classes are over those that the split holds."""
        labels, predicted = self._labels[kept], self.predicted[kept]
        support = np.bincount(labels)
        held = np.flatnonzero(support)
        hits = np.bincount(labels, predicted == labels)[held]
        given = np.bincount(predicted, minlength=len(support))[held]
        return {
            "loss": float(self._losses[kept].mean()),
            "accuracy": float(hits.sum() / len(labels)),
            "balanced_accuracy": float(np.mean(hits / support[held])),
            "macro_f1": float(np.mean(2 * hits / (support[held] + given))),
        }

    def replicates(self, split: Split, classes: list[str]) -> Replicates:
        return Groups(split, names_of(self._labels, classes)).replicates(self.metrics)

    def validation(self) -> Validation:
        right = (self.predicted == self._labels).astype(np.float64)
        score = self._mean_over_classes(right, _COIN_VARIANCE)
        # Tuning lowers the loss by confidence alone, which harms a class that is hardly measured.
        is_measured = np.unique(self._labels, return_counts=True)[1].min() >= _FEWEST_FOR_A_LOSS
        loss = self._mean_over_classes(self._losses, self._losses.var()) if is_measured else None
        return Validation(self.metrics(), score, loss)

    def _mean_over_classes(self, values: NDArray[np.float64], variance: float) -> Estimate:
        """`variance` is of one example. It counts as one more in each class, which may have few."""
        _, classes, counts = np.unique(self._labels, return_inverse=True, return_counts=True)
        means = np.bincount(classes, values) / counts
        variance = max(variance, float(means.var()))
        variances = (np.bincount(classes, (values - means[classes]) ** 2) + variance) / counts
        return Estimate(
            float(means.mean()), float(np.sqrt((variances / counts).sum()) / len(counts))
        )

    def per_class(self, classes: list[str]) -> dict[str, ClassScores]:
        figures = precision_recall_fscore_support(
            self._labels, self.predicted, labels=np.arange(len(classes)), zero_division=0
        )
        rows = zip(classes, *figures, strict=True)
        return {
            name: ClassScores(support=support, precision=precision, recall=recall, f1=f1)
            if support
            else ClassScores(support=0, precision=None, recall=None, f1=None)
            for name, precision, recall, f1, support in rows
        }

    def confusion(self) -> list[tuple[int, int, int]]:
        """Only the cells that are not 0, as there may be 100,000 classes."""
        cells = Counter(zip(self._labels.tolist(), self.predicted.tolist(), strict=True))
        return sorted((label, predicted, count) for (label, predicted), count in cells.items())

    def most_confident_mistakes(self, limit: int) -> Rows:
        wrong = np.flatnonzero(self.predicted != self._labels)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")[:limit]]
