"""Cheaper forms of common layers, for a CPU, where no compiler fuses their many small passes.

They hold only inside `for_cpu`, so an export has none but the plain operations.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import keras
import tensorflow as tf

from . import winograd
from .patches import replace_call

_FEWEST_WINOGRAD_CHANNELS = 128
"""With fewer, its transforms cost what it saves."""

_is_on = ContextVar("for_cpu", default=False)
_is_frozen = ContextVar("frozen", default=False)

Made = TypeVar("Made")


def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


@contextmanager
def for_cpu(*, frozen: bool = False) -> Iterator[None]:
    """Trace with these forms, unless there is a GPU. A `frozen` trace keeps today's weights."""
    tokens = _is_on.set(not has_gpu()), _is_frozen.set(frozen and not has_gpu())
    try:
        yield
    finally:
        _is_on.reset(tokens[0])
        _is_frozen.reset(tokens[1])


def is_on() -> bool:
    return _is_on.get()


def of_weights(make: Callable[[], Made]) -> Made:
    """For what depends on weights alone. A frozen trace works it out once."""
    with tf.init_scope() if _is_frozen.get() else nullcontext():
        return make()


def _applies_to(values: Any) -> bool:
    return _is_on.get() and tf.is_tensor(values) and values.dtype == tf.float32


def convolve(layer: keras.layers.Conv2D, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    is_plain = (*layer.kernel_size, *layer.strides, *layer.dilation_rate) == (3, 3, 1, 1, 1, 1)
    is_wide = layer.groups == 1 and min(kernel.shape[2:]) >= _FEWEST_WINOGRAD_CHANNELS
    if is_plain and is_wide and _applies_to(maps):
        weights = of_weights(lambda: winograd.transformed_kernel(kernel))
        return winograd.convolve(maps, weights, int(layer.padding == "same"))
    return layer.convolution_op(maps, kernel)


def times_transposed(left: Any, right: Any) -> Any:
    if _applies_to(left):
        return tf.matmul(left, right, transpose_b=True)
    return keras.ops.matmul(left, keras.ops.swapaxes(right, -1, -2))


def gelu(values: Any) -> Any:
    return _gelu(values) if _applies_to(values) else keras.ops.gelu(values, approximate=False)


@tf.custom_gradient  # type: ignore[untyped-decorator]
def _gelu(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    scaled = values * math.sqrt(0.5)
    share = tf.math.erf(scaled) * 0.5 + 0.5

    def gradient(above: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([above]):  # Any sooner, and it would all wait in memory.
            bell = tf.exp(-tf.square(scaled))
        return (bell * scaled * math.pi**-0.5 + share) * above

    return values * share, gradient


def take_over_lookup(layer: keras.layers.Embedding) -> None:
    """Keras reads the whole table, which TensorFlow copies once it has been updated by rows.

    Every other read of it then copies too, so this does not suit a table that also gives logits.
    """
    plain, table = layer.call, layer.embeddings.value

    def call(inputs: tf.Tensor) -> tf.Tensor:
        if not _is_on.get():
            return plain(inputs)
        rows = tf.raw_ops.ResourceGather(resource=table.handle, indices=inputs, dtype=table.dtype)
        return tf.cast(rows, layer.compute_dtype)

    replace_call(layer, call)


def take_over_dense(layer: keras.layers.Dense) -> None:
    """oneDNN's product with a fused bias is a fifth slower than its plain one."""
    plain = layer.call

    def call(inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not (layer.use_bias and _applies_to(inputs)) or inputs.shape.rank != 2:
            return plain(inputs)
        apart = tf.expand_dims(inputs @ layer.kernel, 0)  # Grappler does not fuse across this.
        return tf.squeeze(tf.nn.bias_add(apart, layer.bias), 0)

    replace_call(layer, call)


def take_over_norm(layer: keras.layers.LayerNormalization) -> None:
    plain = layer.call

    def call(inputs: tf.Tensor) -> tf.Tensor:
        if not _applies_to(inputs) or inputs.shape.rank != 2:
            return plain(inputs)
        scaled = _standardised(inputs, layer.epsilon) * layer.gamma
        return tf.nn.bias_add(scaled, layer.beta) if layer.center else scaled

    replace_call(layer, call)


def _standardised(rows: tf.Tensor, epsilon: float) -> tf.Tensor:
    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(values, axis=1, keepdims=True)

    def forward(rows: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        centred = rows - mean(rows)
        scale = tf.math.rsqrt(mean(tf.square(centred)) + epsilon)
        standard = centred * scale
        return (
            standard,
            lambda above: (above - mean(above) - standard * mean(above * standard)) * scale,
        )

    return tf.custom_gradient(forward)(rows)
