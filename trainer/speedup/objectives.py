"""What the `search` and `recover` phases train."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from hubtune.reports import Phase

from ..dropout import no_dropout
from ..models.branches import Cuttable, Gates, recorded_passes
from ..training.batches import Share
from ..training.protocols import Batch, Feed, RowObjective, Validation
from ..weights import Weight
from .choices import Slices
from .distilling import distance
from .gating import gates_in_use

SHRINKING_SHARE = 0.6
"""Of the search. Until then the allowed latency falls, and slices are dropped at random."""
NOISE = 0.5
LATENCY_WEIGHT = 1.0
SCORE_TRAVEL = 3.0
"""How far a score that is pushed one way in every step would move in the whole search."""


class Distilling:
    """A task's own objective, with a teacher. That is regulariser enough, so nothing drops out."""

    def __init__(self, own: RowObjective, teacher: Cuttable) -> None:
        self._own, self._teacher = own, teacher
        self.weights, self.train = own.weights, own.train
        self.regularization_losses = own.regularization_losses

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with no_dropout():
            with recorded_passes() as passes:
                losses, counts = self._own.losses(batch)
            distances = [distance(one.states, self._teacher.states(one.inputs)) for one in passes]
        # Pairs make two passes, and a lone image is run with a copy of itself.
        losses += counts * tf.add_n(distances)[: tf.size(real)] / len(passes)
        return tf.reduce_sum(losses * real), tf.reduce_sum(counts * real)

    def validate(self) -> Validation:
        return self._own.validate()


class Scheduled:
    """A feed whose rows also carry their step's allowed latency and its noise on the scores."""

    def __init__(
        self, feed: Feed, phase: Phase, milliseconds: tuple[float, float], slices: int, seed: int
    ) -> None:
        self._feed, self._phase, self._slices, self._seed = feed, phase, slices, seed
        self._uncut, self._target = milliseconds
        self.lengths = feed.lengths
        own = {"allowed": tf.TensorSpec([None]), "noise": tf.TensorSpec([None, slices])}
        self.signature = feed.signature | own

    def __len__(self) -> int:
        return len(self._feed)

    def load(self, share: Share) -> Batch:
        assert share.step
        phase, rows = self._phase, len(share.positions)
        done = (share.step - phase.first_step + 1) / (phase.last_step - phase.first_step + 1)
        left = max(1 - done / SHRINKING_SHARE, 0)
        # Fastest at first, while there is most to spare.
        allowed = self._target + (self._uncut - self._target) * left**3
        noise = np.random.default_rng([self._seed, share.step, 4]).normal(size=self._slices)
        return self._feed.load(share) | {
            "allowed": np.full(rows, allowed, np.float32),
            "noise": np.tile(np.float32(NOISE * left * noise), (rows, 1)),
        }


class Searching:
    """The weights and the scores of their slices, together."""

    def __init__(
        self,
        distilling: Distilling,
        train: Feed,
        slices: Slices,
        scores: Weight,
        slice_of_unit: Sequence[tf.Variable],
        settle: Callable[[], None],
    ) -> None:
        self._distilling, self._slices, self._settle = distilling, slices, settle
        self._scores, self._slice_of_unit = scores.parts[0], slice_of_unit
        self.weights, self.train = [*distilling.weights, scores], train
        self.regularization_losses = distilling.regularization_losses

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        allowed = batch["allowed"][0]
        chosen = self._slices.choose(self._scores + batch["noise"][0], allowed)
        gates = [
            Gates(tf.gather(chosen.on_in_branch[start:], own)[None], chosen.on[start][None])
            for start, own in zip(self._slices.starts, self._slice_of_unit, strict=True)
        ]
        with gates_in_use(gates):
            loss, count = self._distilling.loss(batch, real)
        return loss + count * LATENCY_WEIGHT * tf.math.log(chosen.milliseconds / allowed), count

    def validate(self) -> Validation:
        """Of the model as it would be if it were cut to the target now."""
        self._settle()
        return self._distilling.validate()


def score_rate_factor(phase: Phase) -> float:
    mean_rate = phase.learning_rate / 2
    return SCORE_TRAVEL / (mean_rate * max(phase.last_step - phase.first_step + 1, 100))
