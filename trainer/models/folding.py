"""Frozen batch norm, folded into the convolution before it.

Scaling the kernel equals scaling every output, gradients included, and is far less work.
"""

from typing import Any

import keras
import tensorflow as tf

from ..cpu_ops import convolve, of_weights
from ..patches import replace_call


def fold_batch_norms(model: keras.Model) -> None:
    layers = model._flatten_layers()
    models = [each for each in layers if isinstance(each, keras.Function)]
    seen_outside = {id(each._keras_history.operation) for one in models for each in one.outputs}
    for norm in layers:
        if type(norm) is keras.layers.BatchNormalization and norm.axis in (-1, 3):
            makers = [parent.operation for n in norm._inbound_nodes for parent in n.parent_nodes]
            alone = len(makers) == len(norm._inbound_nodes) == 1
            if alone and _is_foldable(makers[0]) and id(makers[0]) not in seen_outside:
                _fold(makers[0], norm)


def _is_foldable(layer: Any) -> bool:
    return (
        type(layer) is keras.layers.Conv2D
        and layer.activation is keras.activations.linear
        and layer.data_format == "channels_last"
        and layer.activity_regularizer is None
        and len(layer._inbound_nodes) == len(layer._outbound_nodes) == 1
    )


def _fold(convolution: Any, norm: Any) -> None:
    # Taken here, as inside a call under a mixed policy `.value` is a cast of the variable.
    kernel, bias = convolution.kernel.value, convolution.bias.value if convolution.use_bias else 0.0
    mean, variance = norm.moving_mean.value, norm.moving_variance.value
    gamma, beta = norm.gamma.value if norm.scale else 1.0, norm.beta.value if norm.center else 0.0

    def folded(dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
        scale = tf.math.rsqrt(variance + norm.epsilon) * gamma
        return tf.cast(kernel * scale, dtype), tf.cast((bias - mean) * scale + beta, dtype)

    def call(inputs: tf.Tensor) -> tf.Tensor:
        scaled, shift = of_weights(lambda: folded(inputs.dtype))
        return tf.nn.bias_add(convolve(convolution, inputs, scaled), shift)

    replace_call(convolution, call)
    replace_call(norm, lambda inputs, **_: inputs)
