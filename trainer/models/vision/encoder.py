"""An image encoder around a Keras model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..branches import Branch, Cuttable, States, record_pass
from ..model import Capability, ImageEncoder, ModelRequest, Tensors
from .processor import Processor
from .residual import Residual, find_branches, rebuilt

PYRAMID_LEVELS = ("P3", "P4", "P5")


def _states(maps: tf.Tensor) -> States:
    vectors = tf.reshape(maps, [tf.shape(maps)[0], -1, maps.shape[-1]])
    return States(vectors, tf.ones(tf.shape(vectors)[:2], tf.bool))


class KerasImage(ImageEncoder, Cuttable):
    _backbone: keras.Model

    def _take_pixels_as(self, processor: Processor, request: ModelRequest) -> None:
        self._scale = np.float32(255 * np.asarray(processor.scale))
        self._offset = np.float32(processor.offset)
        self.resizing = request.resizing or processor.resizing

    def _pool(self, outputs: Any) -> Any:
        """The backbone's outputs to vectors, in Keras operations."""
        outputs = keras.ops.cast(outputs, "float32")
        return keras.ops.mean(outputs, axis=tuple(range(1, len(outputs.shape) - 1)))

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        outputs = self._last_outputs(images)
        record_pass(images, lambda: _states(outputs))
        return tf.cast(self._pool(outputs), tf.float32)

    def _last_outputs(self, images: tf.Tensor) -> tf.Tensor:
        outputs = self._run(self._backbone, images)
        is_pyramid = isinstance(outputs, dict)  # As a detector's backbone gives.
        return outputs[PYRAMID_LEVELS[-1]] if is_pyramid else outputs

    def states(self, inputs: tf.Tensor) -> States:
        return _states(self._last_outputs(inputs))

    @cached_property
    def branches(self) -> Sequence[Residual]:
        return find_branches(self._backbone)

    def branch_inputs(self, inputs: tf.Tensor) -> list[tuple[Any, ...]]:
        sources = keras.Model(self._backbone.input, [each.source for each in self.branches])
        return [(each,) for each in tf.nest.flatten(self._run(sources, inputs))]

    def _rebuild(self, narrowed: Sequence[Branch | None]) -> None:
        self._backbone = rebuilt(self._backbone, self.branches, narrowed)
        self.capabilities &= ~Capability.FEATURE_MAPS

    def feature_maps(self, images: tf.Tensor) -> Tensors:
        return dict(self._run(self._pyramid, images))

    def feature_shapes(self) -> dict[str, tuple[Any, ...]]:
        return {name: tuple(each.shape) for name, each in self._pyramid.output.items()}

    @cached_property
    def _pyramid(self) -> keras.Model:
        if isinstance(self._backbone.output, dict):
            return self._backbone
        levels = self._backbone.pyramid_outputs
        return keras.Model(self._backbone.input, {name: levels[name] for name in PYRAMID_LEVELS})

    def _run(self, model: keras.Model, images: tf.Tensor) -> Any:
        # A whole row at once is several times as quick as three channels at a time.
        row = np.ones((images.shape[2] or 1, 1), np.float32)
        scaled = images * (row * self._scale) + row * self._offset
        pixels = tf.nest.pack_sequence_as(model.input, [scaled])
        return model(pixels, training=False)

    def keras_features(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        rescale = keras.layers.Rescaling((self._scale / 255).tolist(), self._offset.tolist())
        pixels = tf.nest.pack_sequence_as(self._backbone.input, [rescale(inputs)])
        return self._pool(self._backbone(pixels))
