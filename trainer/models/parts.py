"""Stock Keras layers that hold a checkpoint's weights, for the networks that are built here.

Being stock, they also make a `model.keras` that loads without hubtune.
"""

import copy
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from hubtune.spec import Precision

from ..weights import Weight
from .checkpoint import Checkpoint, unsupported_option

Layer = Callable[[Any], Any]
"""It takes a tensor, or the symbolic one of a Keras model that is being put together."""

_ACTIVATIONS: dict[str, Layer] = {
    "relu": keras.ops.relu,
    "tanh": keras.ops.tanh,
    "identity": keras.ops.copy,
    **dict.fromkeys(("silu", "swish"), keras.ops.silu),
    **dict.fromkeys(("gelu", "gelu_python"), lambda x: keras.ops.gelu(x, approximate=False)),
    **dict.fromkeys(
        ("gelu_new", "gelu_fast", "gelu_pytorch_tanh"),
        lambda x: keras.ops.gelu(x, approximate=True),
    ),
}


def activation(name: str) -> Layer:
    if name not in _ACTIVATIONS:
        raise unsupported_option(f"the activation {name}")
    return _ACTIVATIONS[name]


class Parts:
    """Each method takes our name for a layer, then the checkpoint's. Call them in the scope."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision) -> None:
        self.checkpoint = checkpoint
        self.precision = precision
        self.layers: list[keras.Layer] = []
        self.weights: list[Weight] = []

    @property
    def variables(self) -> list[Any]:
        return [each.value for layer in self.layers for each in layer.weights]

    def reading(self, checkpoint: Checkpoint) -> "Parts":
        """Adds to the same model, from another file."""
        other = copy.copy(self)
        other.checkpoint = checkpoint
        return other

    def embedding(self, name: str, table: NDArray[np.float32]) -> keras.Layer:
        layer = keras.layers.Embedding(*table.shape, "zeros", **self._named(name))
        return self._filled(name, layer, None, [table])

    def dense(self, name: str, *stored: str) -> keras.Layer:
        """Several of the checkpoint's make one, with their outputs side by side."""
        kernel = np.concatenate([self.checkpoint[f"{each}.weight"] for each in stored]).T
        biases = [bias for each in stored for bias in self._bias(each)]
        layer = keras.layers.Dense(
            kernel.shape[1], use_bias=bool(biases), kernel_initializer="zeros", **self._named(name)
        )
        values = [kernel, np.concatenate(biases)] if biases else [kernel]
        return self._filled(name, layer, len(kernel), values)

    def convolution(self, name: str, stored: str, stride: int, *, depthwise: bool = False) -> Any:
        """It does not pad. A dense layer's weights make one of 1 by 1."""
        kernel, bias = self.checkpoint[f"{stored}.weight"], self._bias(stored)
        kernel = kernel[..., None, None] if kernel.ndim == 2 else kernel
        kernel = kernel.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
        options = {"kernel_size": kernel.shape[:2], "strides": stride, "use_bias": bool(bias)}
        if depthwise:
            layer = keras.layers.DepthwiseConv2D(**options, **self._named(name))
        else:
            layer = keras.layers.Conv2D(kernel.shape[3], **options, **self._named(name))
        return self._filled(name, layer, (None, None, kernel.shape[2]), [kernel, *bias])

    def scale(self, name: str, stored: str) -> keras.Layer:
        """One factor for each channel of a feature map."""
        factors = self.checkpoint[stored]
        shape = (None, None, len(factors))
        layer = keras.layers.EinsumDense("bhwc,c->bhwc", shape, **self._named(name))
        return self._filled(name, layer, shape, [factors])

    def layer_norm(self, name: str, stored: str, epsilon: float, rank: int = 2) -> keras.Layer:
        gamma, bias = self.checkpoint[f"{stored}.weight"], self._bias(stored)
        layer = keras.layers.LayerNormalization(
            epsilon=epsilon, center=bool(bias), **self._named(name)
        )
        return self._filled(name, layer, (*[None] * (rank - 2), len(gamma)), [gamma, *bias])

    def rms_norm(self, name: str, stored: str, epsilon: float) -> keras.Layer:
        gamma = self.checkpoint[f"{stored}.weight"]
        layer = keras.layers.RMSNormalization(epsilon=epsilon, **self._named(name))
        return self._filled(name, layer, len(gamma), [gamma])

    def batch_norm(self, name: str, stored: str) -> keras.Layer:
        fields = ("weight", "bias", "running_mean", "running_var")
        values = [self.checkpoint[f"{stored}.{each}"] for each in fields]
        layer = keras.layers.BatchNormalization(epsilon=1e-5, **self._named(name))
        return self._filled(name, layer, (None, None, len(values[0])), values)

    def _bias(self, stored: str) -> list[NDArray[np.float32]]:
        return [self.checkpoint[name] for name in [f"{stored}.bias"] if name in self.checkpoint]

    def _named(self, name: str) -> dict[str, str]:
        return {"name": name.replace("/", "_"), "dtype": self.precision}

    def _filled(
        self, name: str, layer: keras.Layer, shape: Any, values: list[NDArray[np.float32]]
    ) -> keras.Layer:
        layer.build((None, *shape) if isinstance(shape, tuple) else (None, shape))
        layer.set_weights(values)
        self.layers.append(layer)
        self.weights += [
            Weight(f"backbone/{name}/{each.name}", [each.value]) for each in layer.trainable_weights
        ]
        return layer
