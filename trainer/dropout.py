"""Dropout as a function of (seed, step, row, layer), so the device count cannot change it.

Keras's own draws the same mask on every replica, and no checkpoint format keeps its state.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

import keras
import tensorflow as tf

from .patches import replace_call

_LEVELS = 2**8
_VALUES_PER_COUNT = 16  # Philox makes this many bytes from each value of its counter.


@dataclass(frozen=True)
class _Pass:
    key: tf.Tensor
    first_row: tf.Tensor
    rows: tf.Tensor
    layers: Iterator[int] = field(default_factory=itertools.count)


_current: ContextVar[_Pass | None] = ContextVar("dropout", default=None)


@contextmanager
def keyed_dropout(
    seed: int, step: tf.Tensor, first_row: tf.Tensor, rows: tf.Tensor
) -> Iterator[None]:
    """Turn dropout on for a pass over `rows` neighbouring rows of the step's whole batch."""
    key = (seed << 32) + tf.cast(step, tf.int64)
    token = _current.set(_Pass(key, tf.cast(first_row, tf.int64), tf.cast(rows, tf.int64)))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def more_rows(count: tf.Tensor) -> Iterator[None]:
    """For rows added at the end of the pass. The others keep their masks."""
    current = _current.get()
    token = _current.set(current and replace(current, rows=current.rows + tf.cast(count, tf.int64)))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def no_dropout() -> Iterator[None]:
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def dropout_is_on() -> bool:
    return _current.get() is not None


def dropout(
    values: tf.Tensor, rate: float, among: tuple[tf.Tensor, tf.Tensor] | None = None
) -> tf.Tensor:
    """`among` is for some rows of a matrix: their places in it, and how many it has."""
    current = _current.get()
    if current is None or not rate:
        return values
    shape = tf.stack([among[1], values.shape[1]]) if among else tf.shape(values)
    row_size = tf.reduce_prod(tf.cast(shape, tf.int64)) // current.rows
    counts_per_row = -(-row_size // _VALUES_PER_COUNT)
    # Each layer has one stream for the whole batch; skip to where this pass's rows begin in it.
    counter = tf.stack([current.first_row * counts_per_row, next(current.layers)])
    with tf.xla.experimental.jit_scope(compile_ops=False):  # XLA would draw other numbers.
        noise = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=tf.stack([current.rows, counts_per_row * _VALUES_PER_COUNT // 4]),
            dtype=tf.uint32,
            key=tf.bitcast(current.key[None], tf.uint64),
            counter=tf.bitcast(counter, tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
        )
        noise = tf.reshape(tf.bitcast(noise, tf.int8), [current.rows, -1])
    dropped = min(max(round(rate * _LEVELS), 1), _LEVELS - 1)
    kept = tf.reshape(noise[:, :row_size] >= dropped - _LEVELS // 2, shape)
    kept = tf.gather(kept, among[0]) if among else kept
    factors = tf.cast(kept, values.dtype) * (_LEVELS / (_LEVELS - dropped))
    return tf.ensure_shape(values * factors, values.shape)


def take_over_dropout(model: keras.Layer) -> None:
    """Route the model's dropout here. It can then run with `training=False`, as batch norm must."""
    for layer in model._flatten_layers():
        if type(layer) is keras.layers.Dropout and layer.noise_shape is None:
            replace_call(layer, lambda inputs, rate=layer.rate, **_: dropout(inputs, rate))
