"""Sort a tuned model's units by how much its answers depend on them.

The measure is the mean square of each example's gradient for a unit's gate, which estimates how far
the loss would rise without that unit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.architecture import BranchLatency

from ..models.branches import Branch, Gates, States, recorded_passes
from ..training.batches import Share
from ..training.protocols import Batch, Feed, RowObjective
from .distilling import random_projection
from .gating import gates_in_use

EXAMPLES = 512
_TINY = 1e-20


class Sample:
    """Some training examples, each loaded alike on any number of devices."""

    def __init__(self, train: Feed, seed: int) -> None:
        self._train = train
        self._rows = np.random.default_rng([seed, 2]).permutation(len(train))[:EXAMPLES]
        if train.lengths is not None:
            self._rows = self._rows[np.argsort(-train.lengths[self._rows], kind="stable")]
        self.signature = train.signature | {"number": tf.TensorSpec([None], tf.int64)}
        self.lengths = None

    def __len__(self) -> int:
        return len(self._rows)

    def load(self, share: Share) -> Batch:
        # A random crop follows the place in the batch, and padding follows the longest text.
        has_lengths = self._train.lengths is not None
        own = (
            Share(self._rows[share.batch], share.positions, 0)
            if has_lengths
            else Share(self._rows, share.rows, 0)
        )
        return self._train.load(own) | {"number": share.rows}


def gate_gradients(
    objective: RowObjective, branches: Sequence[Branch], seed: int, batch: Batch
) -> tf.Tensor:
    """For each example: each branch's whole gate, then its units'."""
    rows = tf.size(batch["number"])
    gates = [Gates(tf.ones([rows, each.depth, each.total]), tf.ones([rows])) for each in branches]
    with tf.GradientTape() as tape, gates_in_use(gates), recorded_passes() as passes:
        tape.watch(gates)
        losses, counts = objective.losses(batch)
        loss = losses / tf.maximum(counts, 1)
        for number, each in enumerate(passes):
            own = States(*(part[:rows] for part in each.states))  # A lone image is run twice.
            loss += random_projection(own, batch["number"], [seed, number], EXAMPLES)
    found = tape.gradient(loss, gates)
    return tf.concat(
        [tf.reshape(part, [rows, -1]) for each in found for part in (each.whole, each.units)], 1
    )


class Ranked(NamedTuple):
    slices: NDArray[np.int64]
    """The slice of each unit, from 0."""
    scores: NDArray[np.float64]
    """Of each slice: the logarithm of its importance for a millisecond."""


def rank(gradients: NDArray[np.float64], latency: BranchLatency) -> Ranked:
    """From one branch's part of `gate_gradients`."""
    whole, units = gradients[:, 0], gradients[:, 1:].reshape(len(gradients), -1, latency.total)
    places = np.argsort(np.argsort(-np.mean(units**2, axis=0), kind="stable"))
    slices = np.searchsorted(latency.widths, places, side="right") - 1
    count = len(latency.widths) - 1
    by_slice = np.stack([units[:, slices == each].sum(axis=1) for each in range(count)])

    # Units that do the same work cost more to lose together than one by one.
    from_here_on = np.mean(np.cumsum(by_slice[::-1], axis=0)[::-1] ** 2, axis=1)
    from_here_on[0] = np.mean(whole**2)
    worth = np.maximum(-np.diff(from_here_on, append=0), np.mean(by_slice**2, axis=1) / 4) + _TINY
    costs = np.maximum(np.diff(latency.milliseconds), _TINY)
    # A slice is also worth what it makes possible: a first one pays the branch's fixed cost.
    best = [np.max(np.cumsum(worth[at:]) / np.cumsum(costs[at:])) for at in range(count)]
    return Ranked(slices, np.log(best))
