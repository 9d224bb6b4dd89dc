"""What the other formats need of a trained model."""

from typing import Any, Protocol

import keras
import tensorflow as tf

from ..models.model import Model


class Portable(Protocol):
    @property
    def encoder(self) -> Model: ...

    def probabilities(self, features: tf.Tensor) -> tf.Tensor:
        """Of each class, from the encoder's vectors."""

    def as_keras(self) -> keras.Model:
        """The whole model, in layers that load without hubtune."""

    def samples(self) -> list[Any]:
        """A few inputs of the serving signature, to check a format on."""
