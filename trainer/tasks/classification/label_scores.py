"""The thresholds and the metrics of examples that may have several labels."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hubtune.reports import ClassScores, Replicates

from ...data.examples import Split
from ...training.protocols import Estimate, Validation
from ..replicates import ALL, Groups, Kept, names_of

HALF_TRUSTED = 10
"""With this many examples of a label, the true answers and the model's scores weigh the same."""
LOWEST_THRESHOLD = 0.05
"""F1 is greatest when a label that the model cannot recognise is given to everything."""
_SMALLEST_GAP = 1e-4
"""Between the scores on either side of a threshold, so that rounding cannot carry one across."""
_SUREST = 1e-7


def threshold_for(truths: NDArray[np.bool_], scores: NDArray[np.float32]) -> float:
    """The one that gives a label its best F1.

    On a handful of examples, that would fit their luck. But the scores are probabilities, and so
    they too say what F1 to expect. The rarer the label, the more they count.
    """
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order].astype(np.float64)
    trust = truths.sum() / (truths.sum() + HALF_TRUSTED)
    hits = np.cumsum(trust * truths[order] + (1 - trust) * ranked)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])
    below = np.maximum(np.append(ranked[1:], 0), LOWEST_THRESHOLD)
    if not (allowed := ranked - below >= _SMALLEST_GAP).any():
        return 0.5
    best = np.where(allowed, f1, -1).argmax()
    return float((ranked[best] + below[best]) / 2)


class LabelScores:
    def __init__(
        self,
        truths: NDArray[np.bool_],
        scores: NDArray[np.float32],
        thresholds: NDArray[np.float32],
    ) -> None:
        self.chosen = scores >= thresholds
        self._thresholds = thresholds
        self._marks = [csr_array(each) for each in (truths, self.chosen, truths & self.chosen)]
        self._support, self._given, self._hits = (each.sum(axis=0) for each in self._marks)
        self._f1 = 2 * self._hits / np.maximum(self._support + self._given, 1)
        right = np.maximum(np.where(truths, scores, 1 - scores), _SUREST)
        self.losses = -np.log(right).sum(axis=1, dtype=np.float64)

    def metrics(self, kept: Kept = ALL) -> dict[str, float]:
        """The macro average is over the labels that the split holds."""
        support, given, hits = (each[kept].sum(axis=0) for each in self._marks)
        held, both = support > 0, support + given
        return {
            "loss": float(self.losses[kept].mean()),
            "macro_f1": float((2 * hits[held] / both[held]).sum() / max(held.sum(), 1)),
            "micro_f1": float(2 * hits.sum() / max(both.sum(), 1)),
        }

    def replicates(self, split: Split, classes: list[str]) -> Replicates:
        """The thresholds stay as they are. The loss is a sum over all the labels."""
        numbers, ends = self._marks[0].indices, self._marks[0].indptr
        truths = (sorted(names_of(numbers[a:b], classes)) for a, b in pairwise(ends))
        return Groups(split, truths).replicates(self.metrics, loss=f"{len(classes)} labels")

    def validation(self) -> Validation:
        """A label's F1 is about as unsure as a share of its examples, with one coin toss added."""
        metrics, held = self.metrics(), self._support > 0
        f1, count = self._f1[held], self._support[held]
        error = np.sqrt(((f1 * (1 - f1) + 0.25 / count) / count).sum()) / max(len(count), 1)
        return Validation(metrics, Estimate(metrics["macro_f1"], float(error)))

    def per_class(self, classes: list[str]) -> dict[str, ClassScores]:
        figures = {
            "precision": self._hits / np.maximum(self._given, 1),
            "recall": self._hits / np.maximum(self._support, 1),
            "f1": self._f1,
        }
        return {
            name: ClassScores.model_validate(
                {key: float(each[at]) if support else None for key, each in figures.items()}
                | {"support": support, "threshold": float(self._thresholds[at])}
            )
            for at, (name, support) in enumerate(zip(classes, self._support.tolist(), strict=True))
        }
