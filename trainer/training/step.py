"""The one training step, for every task and strategy.

Accumulate, all-reduce once, unscale, sum duplicate sparse rows, check that all is finite, clip,
apply. The loss is a sum divided by the count over the whole batch, so padding and the way that
the batch is cut cannot change it.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from hubtune.reports import Phase, Resolved

from ..cpu_ops import for_cpu
from ..dropout import keyed_dropout
from ..weights import variables_of
from .batches import Rows, share_of
from .devices import Devices, Pending, Placed
from .optimizer import Gradient, Optimizer, learning_rate
from .protocols import Batch, Objective

_SMALLEST_HEAD_IN_LANES = 100_000


class Outcome(NamedTuple):
    loss: Any
    gradient_norm: Any
    """Before clipping. Where it is not finite under loss scaling, nothing was updated."""


class _Sums(NamedTuple):
    loss: tf.Tensor
    weight_count: tf.Tensor
    gradients: dict[int, Gradient]
    """By the variable's position. Those that the loss does not reach are absent."""


class Step:
    def __init__(
        self, objective: Objective, resolved: Resolved, phase: Phase, devices: Devices
    ) -> None:
        self.optimizer = Optimizer(objective.weights, resolved, phase, devices)
        self._objective = objective
        self._variables = variables_of(objective.weights)
        self._resolved = resolved
        self._phase = phase
        self._devices = devices
        self._passes = min(resolved.accumulation_steps, phase.batch_size)
        size = sum(weight.size for weight in objective.weights)
        self._lanes = (
            1 if phase.name == "head" and size < _SMALLEST_HEAD_IN_LANES else devices.lanes
        )
        signature = {
            **objective.train.signature,
            "position": tf.TensorSpec([None], tf.int64),
            "real": tf.TensorSpec([None], tf.float32),
        }
        self._run = devices.compile(self._on_replica, signature, tf.int64, tf.float32, tf.float32)

    def load(self, step: int, rows: Rows) -> Placed:
        parts = self._passes * self._lanes
        share = share_of(rows, step, self._devices.local, self._devices.replicas, parts)
        places = {"position": share.positions, "real": share.real.astype(np.float32)}
        return self._devices.place(self._objective.train.load(share) | places)

    def __call__(self, step: int, batch: Placed, loss_scale: float) -> Pending:
        rate = learning_rate(self._phase, step)
        return self._run(batch, np.int64(step), np.float32(rate), np.float32(loss_scale))

    def _on_replica(
        self, batch: Batch, step: tf.Tensor, rate: tf.Tensor, loss_scale: tf.Tensor
    ) -> Outcome:
        # The true count is known only after the all-reduce; till then, keep sums near their means.
        scale = loss_scale / self._phase.batch_size
        sums = self._accumulate(lambda rows: self._differentiate(rows, step, scale), batch)
        sums = self._all_reduce(sums)
        count = tf.maximum(sums.weight_count, 1.0)
        gradients = {index: self._merge_rows(index, each) for index, each in sums.gradients.items()}
        # Unscaling and clipping share one multiplication, as each pass over all weights is costly.
        factor = 1 / (scale * count)
        norm = tf.linalg.global_norm(list(gradients.values())) * factor
        if limit := self._resolved.clip_norm * self._phase.clips:
            factor *= limit / tf.maximum(norm, limit)

        def apply() -> None:
            updates = tf.cast(step - self._phase.first_step + 1, tf.float32)
            in_order = [*map(gradients.get, range(len(self._variables)))]
            self.optimizer.apply(in_order, rate, updates, factor)

        if self._resolved.precision == "mixed_float16":
            tf.cond(tf.math.is_finite(norm), apply, lambda: None)
        else:  # A norm that is not finite ends the job, so the update need not be guarded.
            apply()
        return Outcome(sums.loss / count, norm)

    def _differentiate(self, rows: Batch, step: tf.Tensor, scale: tf.Tensor) -> _Sums:
        seed, position = self._resolved.seed, rows["position"]
        drops = self._resolved.dropout > 0
        with (
            tf.GradientTape() as tape,
            for_cpu(),
            keyed_dropout(seed, step, position[0], tf.size(position)) if drops else nullcontext(),
        ):
            tape.watch(self._variables)  # It does not notice one that is read by its handle.
            loss, count = self._objective.loss(rows, rows["real"])
            if penalties := self._objective.regularization_losses():
                # Weighted by this pass's share of the count, the penalty adds up to once.
                loss += count * tf.add_n([tf.cast(tf.reduce_sum(p), tf.float32) for p in penalties])
            scaled = loss * scale
        gradients = enumerate(tape.gradient(scaled, self._variables))
        return _Sums(loss, count, {index: each for index, each in gradients if each is not None})

    def _accumulate(self, differentiate: Callable[[Batch], _Sums], batch: Batch) -> _Sums:
        """Sum the passes in a loop of the graph, so that their number does not slow tracing."""
        if self._passes == self._lanes == 1:
            return differentiate(batch)
        size = tf.size(batch["position"]) // (self._passes * self._lanes)
        specs = {
            name: tf.TensorSpec([None, *each.shape[1:]], each.dtype) for name, each in batch.items()
        }
        traced = tf.function(differentiate, autograph=False).get_concrete_function(specs)

        def part(at: int | tf.Tensor) -> _Sums:
            rows = {name: each[at * size : (at + 1) * size] for name, each in batch.items()}
            return _Sums(*traced(rows))

        def one_pass(index: int | tf.Tensor) -> _Sums:
            lanes = (part(index * self._lanes + lane) for lane in range(self._lanes))
            return reduce(partial(tf.nest.map_structure, _add), lanes)

        def add_pass(index: tf.Tensor, sums: _Sums) -> tuple[tf.Tensor, _Sums]:
            return index + 1, tf.nest.map_structure(_add, sums, one_pass(index))

        if self._passes == 1:
            return one_pass(0)
        found = traced.structured_outputs.gradients
        zeros = {index: _zeros(each, self._variables[index]) for index, each in found.items()}
        start = (tf.constant(0), _Sums(tf.constant(0.0), tf.constant(0.0), zeros))
        _, sums = tf.while_loop(
            lambda index, _: index < self._passes,
            add_pass,
            start,
            shape_invariants=tf.nest.map_structure(_invariant, start),
            parallel_iterations=1,  # Passes side by side would need the memory that this saves.
        )
        return _Sums(*sums)

    def _all_reduce(self, sums: _Sums) -> _Sums:
        if self._devices.replicas == 1:
            return sums
        return _Sums(*tf.distribute.get_replica_context().all_reduce("SUM", sums))

    def _merge_rows(self, index: int, gradient: Gradient) -> Gradient:
        """A row that was looked up twice appears twice, which would falsify the norm and Adam."""
        if not isinstance(gradient, tf.IndexedSlices):
            return gradient
        if not self._devices.asynchronous:
            return self.optimizer.on_used_rows(index, gradient)
        rows, places = tf.unique(gradient.indices)
        return tf.IndexedSlices(
            tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows
        )


def _zeros(like: Gradient, variable: tf.Variable) -> Gradient:
    if isinstance(like, tf.IndexedSlices):
        return tf.IndexedSlices(
            tf.zeros([0, *variable.shape[1:]]),
            tf.zeros([0], tf.int64),
            tf.constant([*variable.shape]),
        )
    return tf.zeros(variable.shape)


def _add(total: Gradient, more: Gradient) -> Gradient:
    if isinstance(total, tf.IndexedSlices):
        values = tf.concat([total.values, more.values], axis=0)
        rows = tf.concat([tf.cast(each.indices, tf.int64) for each in (total, more)], axis=0)
        return tf.IndexedSlices(values, rows, total.dense_shape)
    return tf.ensure_shape(total + more, total.shape)


def _invariant(value: Gradient) -> tf.TypeSpec:
    if isinstance(value, tf.IndexedSlices):
        shape = [None, *value.values.shape[1:]]
        return tf.IndexedSlicesSpec(shape, tf.float32, tf.int64, value.dense_shape.dtype, [None])
    return tf.TensorSpec(value.shape, value.dtype)
