"""The side of a classifier that differs between images and text: how examples reach the encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from hubtune.errors import ErrorCode, Refusal
from hubtune.reports import DataReport, Resolved

from ..caches import Caches
from ..data.examples import Split
from ..exported import About
from ..models.encoder import Encoder, Kind
from ..training.protocols import Batch, Feed

Tick = Callable[[], None]
"""Call it now and then during long work. It may raise to stop that."""


class Inputs(ABC):
    kind: ClassVar[Kind]

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    @abstractmethod
    def examine(self, train: Split, report: DataReport) -> dict[str, Any]:
        """Add to the report, and return the resolved settings that the model decides."""

    @abstractmethod
    def feed(self, split: Split, resolved: Resolved, caches: Caches, tick: Tick) -> Feed: ...

    @abstractmethod
    def encode(self, batch: Batch) -> tf.Tensor:
        """A feed's batch to feature vectors."""

    @abstractmethod
    def encode_raw(self, inputs: tf.Tensor) -> tf.Tensor:
        """The serving signature's strings to the same feature vectors."""

    def make_reusable(self, root: tf.Module, head: Callable[[tf.Tensor], tf.Tensor]) -> None:  # noqa: B027
        """Give the export a `__call__`, where Hub models of this kind have a convention for it."""

    @abstractmethod
    def keras_features(self) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        """The input of a Keras export, and its feature vectors."""

    def hard_samples(self, about: About) -> list[Any]:
        """Inputs of the signature that every export must get right, whatever the data holds."""
        return []

    @abstractmethod
    def preview(self, raw: Any) -> dict[str, Any]:
        """The fields of a `Mistake` that show one input of the signature."""

    @staticmethod
    @abstractmethod
    def from_instance(instance: Any, about: About) -> bytes | Sequence[bytes]:
        """One instance of a prediction request as the signature takes it, or ValueError."""

    @classmethod
    def from_instances(cls, instances: Sequence[Any], about: About) -> list[Any]:
        parsed = []
        for index, instance in enumerate(instances):
            try:
                parsed.append(cls.from_instance(instance, about))
            except ValueError as error:
                raise Refusal(
                    ErrorCode.INVALID_INSTANCE,
                    f"Instance {index} cannot be used: {error}.",
                    param=f"instances.{index}",
                    hint='Send a text as a string, and an image file as {"b64": "..."}.',
                ) from error
        return parsed
