"""A classifier's head: one dense layer on centred, scaled features."""

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.reports import Resolved

from ...dropout import dropout
from ...models.model import OwnHead
from ...weights import Weight

CALIBRATION_ROWS = 10_000


class Head:
    def __init__(self, width: int, classes: int, resolved: Resolved) -> None:
        self._dropout = resolved.dropout
        self._dense = keras.layers.Dense(classes, kernel_initializer="zeros", dtype="float32")
        self._dense.build((None, width))
        if resolved.head_epochs == 0:  # From zeros, the backbone would get no gradient at first.
            start = np.random.default_rng(resolved.seed).normal(size=(width, classes))
            self._dense.kernel.assign(np.float32(start * 0.3 / np.sqrt(width)))
        self._mean = tf.Variable(tf.zeros([width]), trainable=False, name="mean")
        self._scale = tf.Variable(1.0, trainable=False, name="scale")
        self.trainable = [
            Weight("head/kernel", [self._dense.kernel.value]),
            Weight("head/bias", [self._dense.bias.value]),
        ]
        self.fixed = [Weight("head/mean", [self._mean]), Weight("head/scale", [self._scale])]

    def calibrate(self, features: NDArray[np.float32]) -> None:
        """Bring any model's features to the same spread, so that one learning rate suits them all.

        One scale for all dimensions keeps the distances that the model learned.
        """
        sample = features[:: -(-len(features) // CALIBRATION_ROWS)].astype(np.float64)
        spread = np.sqrt(sample.var(axis=0).mean())
        self._mean.assign(np.float32(sample.mean(axis=0)))
        self._scale.assign(np.float32(1 / spread if spread > 1e-6 else 1))

    def take_over(self, own: OwnHead) -> None:
        """Once calibrated, give the logits that the published head gives."""
        self._dense.kernel.assign(own.kernel / self._scale.numpy())
        self._dense.bias.assign(own.bias + self._mean.numpy() @ own.kernel)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return self._dense(dropout((features - self._mean) * self._scale, self._dropout))

    def keras_probabilities(self, features: keras.KerasTensor) -> keras.KerasTensor:
        mean = self._mean.numpy().tolist()
        variance = [float(self._scale) ** -2] * len(mean)
        scaled = keras.layers.Normalization(mean=mean, variance=variance)
        logits = self._dense(keras.layers.Dropout(self._dropout)(scaled(features)))
        return keras.layers.Softmax(name="scores")(logits)
