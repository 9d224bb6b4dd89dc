"""A task's model with its best weights, from which every format is made."""

import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tokenizers import Tokenizer

from hubtune.orders import TrainOrder
from hubtune.reports import ClassScores, Confidence, Evaluation, Mistake, Quantized, Replicates

from ..channel import Report
from ..data.examples import Split
from ..exported import ExportedModel
from ..marking import Marking
from ..models.model import Capability, Model, Tensors
from ..training.batches import Rows, inference_batches
from ..weights import Arrays

SAMPLES_CHECKED = 8
TIMED_TEXTS, TIMED_IMAGES, TIMED_PASSAGES = 32, 8, 8


class Scored(NamedTuple):
    metrics: dict[str, float]
    evaluation: Evaluation
    per_class: Mapping[str, ClassScores] = {}
    replicates: Callable[[], Replicates] | None = None
    confidence: Confidence | None = None
    over_classes: Collection[str] = ()
    """The metrics that are means over the classes, and so as unsure as the rare ones."""


class Suspects(NamedTuple):
    """Examples whose label is probably wrong."""

    file: Path
    total: int
    first: list[Mistake]


class Portable(NamedTuple):
    """For `onnx`: the network alone, and what `onnx_model.py` needs around it."""

    network: Callable[[Tensors], Tensors]
    inputs: Sequence[tf.TensorSpec]
    about: dict[str, Any]
    instances: list[Any]
    """To check it on. They are as a prediction takes them, but an image is its bytes."""
    tokenizer: Tokenizer | None = None
    defaults: Mapping[str, NDArray[Any]] = {}
    """Of the inputs that may be left out."""


Predict = Callable[[ExportedModel, Sequence[Any]], list[dict[str, Any]]]


class Reference(NamedTuple):
    """What a format is judged by."""

    saved: ExportedModel
    predict: Predict
    marking: Marking
    report: Report


class Made(NamedTuple):
    files: list[Path]
    gap: float
    """The largest from the SavedModel once reloaded, as a share of the outputs' range."""
    int8: Quantized | None = None


class Export(ABC):
    """It is built again in float32, on the CPU, outside the strategy."""

    model: Model
    output_range = 1.0
    """A format's tolerance is a share of it."""

    def __init__(self, order: TrainOrder, weights: Arrays) -> None:
        self.order = order
        self.weights = weights
        """What a later job on `job://ID` starts from."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the SavedModel."""

    @abstractmethod
    def score(self, saved: ExportedModel, split: Split, report: Report) -> Scored:
        """Of the reloaded SavedModel."""

    def suspect_labels(self, report: Report) -> Suspects | None:
        return None

    def serve(self, request: Tensors) -> Tensors:
        """For `speedup`: what the SavedModel's signature does."""
        raise NotImplementedError

    def request(self, split: Split) -> Tensors:
        """For `speedup`: the batch that the signature is timed on."""
        count = TIMED_IMAGES if Capability.IMAGES in self.model.capabilities else TIMED_TEXTS
        with tf.device("CPU:0"):
            return {"inputs": tf.constant(raw_inputs(split, spread_rows(split, count)))}

    def outputs(self, inputs: tf.Tensor | Tensors) -> Tensors:
        """For `tflite`: from what `model` takes to the SavedModel's numbers, by their names."""
        raise NotImplementedError

    def as_keras(self) -> keras.Model:
        """For `keras`: layers that load without hubtune, with the SavedModel's output names."""
        raise NotImplementedError

    def portable(self, split: Split) -> Portable:
        raise NotImplementedError

    def write_pretrained(self, folder: Path, saved: ExportedModel, split: Split) -> float:
        """For `transformers`. Gives the gap of the model that its files make when read back."""
        raise NotImplementedError

    def samples(self, split: Split) -> list[Any]:
        """A few inputs of the serving signature, to check a format on."""
        return raw_inputs(split, spread_rows(split, SAMPLES_CHECKED))


def largest_gap(
    export: Export, saved: ExportedModel, run: Callable[[list[Any]], Mapping[str, NDArray[Any]]]
) -> float:
    """Of a format that gives the SavedModel's numbers by name, as a share of their range."""
    samples = export.samples(Split(export.order.examples_dir / "validation"))
    found, expected = run(samples), saved(samples)
    gaps = [np.abs(found[name] - expected[name]).max() for name in found]
    return float(np.max(gaps)) / export.output_range


def pack(folder: Path) -> Path:
    path = folder.with_suffix(".tar.gz")
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:  # Weights hardly compress.
        archive.copybufsize = 2**22  # type: ignore[attr-defined]  # Each piece waits for the GIL.
        for entry in sorted(folder.iterdir()):
            archive.add(entry, arcname=entry.name)
    return path


def spread_rows(split: Split, count: int) -> Rows:
    return np.unique(np.linspace(0, len(split) - 1, count, dtype=np.int64))


def raw_inputs(split: Split, rows: Rows) -> list[Any]:
    """As the serving signature takes them."""
    raw = split.read("input", rows)
    if split.has("input_pair"):
        return list(zip(raw, split.read("input_pair", rows), strict=True))
    return raw


def scoring_batches(split: Split, size: int, report: Report) -> Iterator[Rows]:
    done = 0
    for rows in inference_batches(np.arange(len(split)), size, split.sizes("input")):
        yield rows
        done += len(rows)
        report(f"Scored the export on {done:,} of {len(split):,} {split.name} examples")
