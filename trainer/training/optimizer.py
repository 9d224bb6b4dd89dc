"""AdamW, Adam and SGD with momentum, and a moving average, on gradients that are already summed.

These are TensorFlow's fused kernels, applied by each replica to its own copy. A Keras optimizer
would all-reduce again, and mishandles duplicate rows in a sparse gradient.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from hubtune.reports import Phase, Resolved

from .. import cpu_ops
from ..weights import Arrays, Weight, write_weights
from .devices import Devices

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
MOMENTUM = 0.9
WARMUP_SHARE = 0.1
SMALLEST_VOCABULARY = 4096
SMALLEST_COMPILED = 100_000
"""On a CPU, XLA updates a weight of this size in one pass over memory, in place of three."""

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


class _Factors(NamedTuple):
    scale: tf.Tensor | float | None
    rate: tf.Tensor
    decay: tf.Tensor | None
    beta_1_power: tf.Tensor
    beta_2_power: tf.Tensor


def learning_rate(phase: Phase, step: int) -> float:
    """A linear warm-up, then a cosine that would reach zero one step after the last."""
    done, total = step - phase.first_step + 1, phase.last_step - phase.first_step + 1
    warmup = math.ceil(total * WARMUP_SHARE)
    if done <= warmup:
        return phase.learning_rate * done / warmup
    return (
        phase.learning_rate * (1 + math.cos(math.pi * (done - warmup) / (total - warmup + 1))) / 2
    )


class Optimizer:
    def __init__(
        self, weights: Sequence[Weight], resolved: Resolved, phase: Phase, devices: Devices
    ) -> None:
        self._weights = weights
        self._devices = devices
        self._adaptive = resolved.optimizer != "sgd"
        self._weight_decay = phase.weight_decay
        self._ema_decay = resolved.ema_decay
        kinds = ["momentum", *["variance"] * self._adaptive, *["average"] * bool(self._ema_decay)]
        on_own_cpu = not (devices.asynchronous or cpu_ops.has_gpu())
        self._compiled = self._compile_update(kinds) if on_own_cpu and resolved.xla else None
        with devices.scope():
            self._slots = {kind: [self._slot(kind, each) for each in weights] for kind in kinds}
            # On a GPU the whole table costs less than the changing shapes would.
            # SGD's momentum dies out, and then a checkpoint would not say which rows are used.
            self._used = {
                index: tf.Variable(tf.zeros(rows), trainable=False, name="used")
                for index, each in enumerate(weights)
                if on_own_cpu and self._adaptive and (rows := _vocabulary_size(each))
            }

    @property
    def state(self) -> list[Weight]:
        return [slot for slots in self._slots.values() for slot in slots]

    def restore(self, state: Arrays) -> None:
        write_weights(self.state, state)
        for index, marks in self._used.items():
            marks.assign(self._slots["variance"][index].read().any(axis=1).astype("float32"))

    def on_used_rows(self, index: int, gradient: tf.IndexedSlices) -> Gradient:
        """A vocabulary's gradient on the rows that have ever had one. Any other's whole.

        Most words never occur in a data set. Their rows have no momentum, so they stand still.
        """
        if (marks := self._used.get(index)) is None:
            return tf.convert_to_tensor(gradient)
        moves = tf.cast(tf.reduce_any(gradient.values != 0, axis=1), tf.float32)
        now = tf.math.unsorted_segment_sum(moves, gradient.indices, marks.shape[0])
        is_used = tf.sign(_read(marks.handle) + now)
        tf.raw_ops.AssignVariableOp(resource=marks.handle, value=is_used)
        rows = tf.where(is_used > 0)[:, 0]
        # An unused row's zeros go to the row before it, or to -1, which is dropped.
        places = tf.gather(tf.cumsum(tf.cast(is_used, tf.int32)) - 1, gradient.indices)
        sums = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
        return tf.IndexedSlices(sums, rows)

    def apply(
        self,
        gradients: Sequence[Gradient | None],
        base_rate: tf.Tensor,
        count: tf.Tensor,
        scale: tf.Tensor | float = 1.0,
    ) -> None:
        """Update this replica's variables by `scale` times the gradients. `count` is from 1."""
        powers = tf.pow(BETA_1, count), tf.pow(BETA_2, count)
        rates = {
            factor: (base_rate * factor, base_rate * (factor * self._weight_decay))
            for factor in sorted({weight.rate_factor for weight in self._weights})
        }
        # Warmed up, so that a short run does not export mostly its starting weights.
        forgetting = 1 - tf.minimum(self._ema_decay, count / (9 + count))
        remaining = iter(gradients)
        for index, weight in enumerate(self._weights):
            rate, decay = rates[weight.rate_factor]
            for shard, variable in enumerate(weight.parts):
                if (gradient := next(remaining)) is None:
                    continue
                slots = {kind: each[index].parts[shard] for kind, each in self._slots.items()}
                own_decay = decay if self._weight_decay and weight.decays else None
                by = _Factors(scale, rate, own_decay, *powers)
                if self._devices.asynchronous:  # On this worker, to spare the servers.
                    gradient, by = _times(gradient, scale), by._replace(scale=None)
                with tf.device(variable.device) if self._devices.asynchronous else nullcontext():
                    if isinstance(gradient, tf.IndexedSlices):
                        self._update_rows(variable, slots, gradient, by)
                    else:
                        self._update_whole(variable, slots, gradient, by)
                    if (average := slots.get("average")) is not None:
                        gap = _read(average.handle) - _read(variable.handle)
                        _move_against(average.handle, forgetting, gap)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the moving average in the model's place for a while."""
        self._swap_average()
        yield
        self._swap_average()

    def _swap_average(self) -> None:
        for weight, average in zip(self._weights, self._slots.get("average", ()), strict=False):
            current = weight.read()
            weight.write(average.read())
            average.write(current)

    def _slot(self, kind: str, weight: Weight) -> Weight:
        parts = []
        for variable in weight.parts:
            start = variable.numpy() if kind == "average" else tf.zeros(variable.shape)
            with self._devices.strategy.extended.colocate_vars_with(variable):
                parts.append(tf.Variable(start, trainable=False, name=kind))
        return Weight(f"{kind}/{weight.name}", parts)

    def _shrink(self, handle: tf.Tensor, share: tf.Tensor) -> None:
        if self._devices.asynchronous:  # Assigning would erase other workers' updates.
            _move_against(handle, share, _read(handle))
        else:  # In place, it would first copy the weight that it reads.
            tf.raw_ops.AssignVariableOp(resource=handle, value=_read(handle) * (1 - share))

    def _compile_update(self, kinds: Sequence[str]) -> Callable[..., None]:
        handle, scalar = tf.TensorSpec([], tf.resource), tf.TensorSpec([])
        factors = _Factors(*[scalar] * len(_Factors._fields))
        signature = handle, dict.fromkeys(kinds, handle), tf.TensorSpec(None), factors
        return tf.function(self._update, signature, autograph=False, jit_compile=True)  # type: ignore[no-any-return]

    def _update_whole(
        self, variable: tf.Variable, slots: dict[str, tf.Variable], whole: tf.Tensor, by: _Factors
    ) -> None:
        handles = variable.handle, {kind: each.handle for kind, each in slots.items()}
        if self._compiled and variable.shape.num_elements() >= SMALLEST_COMPILED:
            self._compiled(*handles, whole, by._replace(decay=0.0) if by.decay is None else by)
        else:
            self._update(*handles, whole, by)

    def _update(
        self, handle: tf.Tensor, slots: dict[str, tf.Tensor], gradient: tf.Tensor, by: _Factors
    ) -> None:
        """It takes variables' handles, so that one trace serves them all."""
        if by.decay is not None:
            self._shrink(handle, by.decay)
        if self._adaptive:
            tf.raw_ops.ResourceApplyAdam(
                var=handle,
                m=slots["momentum"],
                v=slots["variance"],
                beta1_power=by.beta_1_power,
                beta2_power=by.beta_2_power,
                lr=by.rate,
                beta1=BETA_1,
                beta2=BETA_2,
                epsilon=EPSILON,
                grad=_times(gradient, by.scale),
            )
        else:
            tf.raw_ops.ResourceApplyMomentum(
                var=handle,
                accum=slots["momentum"],
                lr=by.rate,
                grad=_times(gradient, by.scale),
                momentum=MOMENTUM,
            )

    def _update_rows(
        self,
        variable: tf.Variable,
        slots: dict[str, tf.Variable],
        gradient: tf.IndexedSlices,
        by: _Factors,
    ) -> None:
        """Touch only the gradient's rows."""
        rows, values = gradient.indices, _times(gradient.values, by.scale)

        def blend(slot: tf.Variable, kept: float, added: tf.Tensor) -> tf.Tensor:
            new = kept * _gather(slot, rows) + added
            tf.raw_ops.ResourceScatterUpdate(resource=slot.handle, indices=rows, updates=new)
            return new

        if self._adaptive:
            momentum = blend(slots["momentum"], BETA_1, (1 - BETA_1) * values)
            variance = blend(slots["variance"], BETA_2, (1 - BETA_2) * values**2)
            corrected = by.rate * tf.sqrt(1 - by.beta_2_power) / (1 - by.beta_1_power)
            change = corrected * momentum / (tf.sqrt(variance) + EPSILON)
        else:
            change = by.rate * blend(slots["momentum"], MOMENTUM, values)
        if by.decay is not None:
            change += by.decay * _gather(variable, rows)
        tf.raw_ops.ResourceScatterSub(resource=variable.handle, indices=rows, updates=change)


def _vocabulary_size(weight: Weight) -> int:
    """0 for any other weight."""
    shape = weight.parts[0].shape
    is_table = shape.rank == 2 and weight.name.endswith("/words/embeddings")
    return int(shape[0]) if is_table and shape[0] >= SMALLEST_VOCABULARY else 0


def _times(gradient: Gradient, scale: tf.Tensor | float | None) -> Gradient:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(_times(gradient.values, scale), gradient.indices)
    return gradient if scale is None else gradient * scale


def _read(handle: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def _gather(variable: tf.Variable, rows: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ResourceGather(resource=variable.handle, indices=rows, dtype=tf.float32)


def _move_against(handle: tf.Tensor, share: tf.Tensor, direction: tf.Tensor) -> None:
    tf.raw_ops.ResourceApplyGradientDescent(var=handle, alpha=share, delta=direction)
