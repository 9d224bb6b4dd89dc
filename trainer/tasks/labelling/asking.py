"""Answers to examples, with their losses: alike from the model in training and from its export."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.reports import Replicates

from ...data.examples import Split
from ...exported import ExportedModel
from ...exports.export import Scored
from ...models.model import Tensors
from ...weights import Arrays
from ..replicates import ALL, Groups, Kept, cells
from .codec import Codec, Prediction, as_arrays, fed_type
from .network import Network

WRONG_ANSWERS_SHOWN = 48


class Answered(NamedTuple):
    prediction: Prediction
    loss: float = 0
    weight: float = 0
    """What the loss is a sum over."""


Ask = Callable[[Sequence[Any]], list[Answered]]
Score = Callable[[Ask, Split, Sequence[str]], Scored]
"""Its last argument is the classes."""
Traced = Callable[[Tensors], tuple[Tensors, Tensors, tf.Tensor]]
"""From a signature's inputs to its outputs, the windows and their logits."""


def asker(
    codec: Codec[Any], network: type[Network], traced: Traced, tick: Callable[[int], None]
) -> Ask:
    def answer(examples: Sequence[Any]) -> list[Answered]:
        outputs, found, logits = traced(codec.tensors(examples))
        windows = as_arrays(found)
        known: Arrays = windows | codec.targets(examples, windows, Counter())
        with tf.device("CPU:0"):
            fed = {n: tf.constant(known[n].astype(fed_type(t))) for n, t in codec.columns.items()}
            sums = [np.bincount(windows["owner"], each) for each in network.losses(fed, logits)]
        tick(len(examples))
        return [*map(Answered, codec.predictions(as_arrays(outputs)), *sums)]

    return lambda examples: [each for batch in codec.batches(examples) for each in answer(batch)]


def served(codec: type[Codec[Any]], model: ExportedModel) -> Ask:
    return lambda examples: [
        Answered(prediction)
        for batch in codec.batches(examples)
        for prediction in codec.predictions(model.serve(codec.tensors(batch)))
    ]


class Tally:
    """Some figures for each row of a split, from whose sums `measure` works out the metrics.

    `truth` is the field with the right answers. Rows that share `together` are not independent.
    """

    def __init__(
        self,
        split: Split,
        measure: Callable[..., dict[str, float]],
        truth: str,
        together: str | None = None,
    ) -> None:
        self._split, self._measure, self._truth, self._together = split, measure, truth, together
        self._rows: dict[int, tuple[float, ...]] = {}

    def add(self, row: int, answered: Answered, *figures: float) -> None:
        self._rows[row] = answered.loss, answered.weight, *figures

    def metrics(self, kept: Kept = ALL) -> dict[str, float]:
        loss, weight, *sums = self._table[kept].sum(axis=0).tolist()
        return self._measure(*sums) | {"loss": loss / max(weight, 1)}

    def replicates(self) -> Replicates:
        """A loss compares only between jobs that sum it over as many windows or tokens."""
        groups = Groups(self._split, cells(self._split, self._truth), together=self._together)
        return groups.replicates(self.metrics, loss=groups.digest(self._table[:, 1]))

    @cached_property
    def _table(self) -> NDArray[np.float64]:
        return np.array([self._rows[row] for row in range(len(self._split))], np.float64)


def worst_rows(errors: dict[int, tuple[float, ...]]) -> Any:
    """Of those whose first figure is above 0."""
    wrong = [row for row in sorted(errors) if errors[row][0] > 0]
    worst = sorted(wrong, key=errors.__getitem__, reverse=True)[:WRONG_ANSWERS_SHOWN]
    return np.array(worst, np.int64)
