"""The side of a classifier that differs between images and text: how examples reach the encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import keras
import tensorflow as tf

from hubtune.reports import DataReport, Resolved

from ...caches import Caches
from ...channel import Tick
from ...data.examples import Split
from ...data.labelled.roles import Kind
from ...exported import About
from ...exports.export import Portable
from ...models.model import Model
from ...training.protocols import Batch, Feed
from ..loading import MOST_INFERENCE_ROWS


class Inputs(ABC):
    kind: ClassVar[Kind]
    rows_on_a_cpu: ClassVar[int] = MOST_INFERENCE_ROWS
    """More at once would be no quicker, and the memory for them is slow to get."""

    def __init__(self, encoder: Model) -> None:
        self.encoder = encoder

    @abstractmethod
    def inspect(self, train: Split, report: DataReport) -> dict[str, Any]:
        """Add to the report, and return the resolved settings that the model decides."""

    @abstractmethod
    def feed(self, split: Split, resolved: Resolved, caches: Caches, tick: Tick) -> Feed: ...

    @abstractmethod
    def encode(self, batch: Batch) -> tf.Tensor:
        """A feed's batch to feature vectors."""

    @abstractmethod
    def encode_raw(self, inputs: tf.Tensor) -> tf.Tensor:
        """The serving signature's strings to the same feature vectors."""

    def traced_once(self) -> AbstractContextManager[None]:
        """Inside, an export's functions share one trace of the encoder."""
        return nullcontext()

    def reusable(self, head: Callable[[tf.Tensor], tf.Tensor]) -> dict[str, Any]:
        """The export's `__call__`, where Hub models of this kind have a convention for it."""
        return {}

    @abstractmethod
    def keras_features(self) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        """The input of a Keras export, and its feature vectors."""

    @abstractmethod
    def portable(self, samples: list[Any]) -> Portable:
        """Its network ends at `features`. `samples` are inputs of the signature."""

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
