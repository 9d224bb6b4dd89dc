"""A classifier's metrics, gathered batch by batch."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_fscore_support

from hubtune.reports import ClassScores

from ..training.batches import Rows

METRICS = ("loss", "accuracy", "macro_f1")


class Scores:
    def __init__(self, labels: NDArray[np.int32]) -> None:
        self._labels = labels
        self._predicted = np.zeros_like(labels)
        self._losses = np.zeros(len(labels))

    def add(self, rows: Rows, probabilities: NDArray[np.float32]) -> None:
        self._predicted[rows] = probabilities.argmax(axis=1)
        right = probabilities[np.arange(len(rows)), self._labels[rows]]
        self._losses[rows] = -np.log(np.maximum(right, np.finfo(np.float32).tiny))

    def metrics(self) -> dict[str, float]:
        """Macro F1 is over the classes that the split holds."""
        _, _, f1, _ = self._by_class(np.unique(self._labels))
        return {
            "loss": float(self._losses.mean()),
            "accuracy": float(np.mean(self._predicted == self._labels)),
            "macro_f1": float(f1.mean()),
        }

    def per_class(self, classes: list[str]) -> dict[str, ClassScores]:
        rows = zip(classes, *self._by_class(np.arange(len(classes))), strict=True)
        return {
            name: ClassScores(support=support, precision=precision, recall=recall, f1=f1)
            if support
            else ClassScores(support=0, precision=None, recall=None, f1=None)
            for name, precision, recall, f1, support in rows
        }

    def _by_class(self, classes: NDArray[np.integer]) -> tuple[NDArray[np.float64], ...]:
        return tuple(
            precision_recall_fscore_support(
                self._labels, self._predicted, labels=classes, zero_division=0
            )
        )
