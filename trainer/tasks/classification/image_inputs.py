"""Images as a classifier's inputs: decoded once, and cropped afresh at each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.reports import DataReport, Resolved

from ...caches import Caches
from ...channel import Tick
from ...data.examples import Split
from ...exported import About
from ...exports.export import Portable
from ...exports.onnx.inputs import about_images, image_specs
from ...images import read_image
from ...models.model import ImageEncoder, on_two_or_more
from ...resizing import keras_resize, resize
from ...training.batches import Share
from ...training.protocols import Batch, Feed
from ..instances import image_instance
from ..pixels import Pixels, thumbnail
from .inputs import Inputs

SMALLEST_CROP = 0.6  # Of the image's area.
WIDEST_CROP = 4 / 3
THUMBNAIL_SIZE = 224


def crop_boxes(seed: int, step: int, count: int, *, flips: bool) -> NDArray[np.float32]:
    """Top, left, bottom and right for each place in a batch. Right before left is a flip."""
    area, shape, down, across, flip = np.random.default_rng([seed, step, 1]).random((5, count))
    area = SMALLEST_CROP + area * (1 - SMALLEST_CROP)
    aspect = WIDEST_CROP ** (2 * shape - 1)
    height, width = np.minimum(np.sqrt([area / aspect, area * aspect]), 1)
    top, left = down * (1 - height), across * (1 - width)
    sides = np.where(flip < 0.5 * flips, [left + width, left], [left, left + width])
    return np.stack([top, sides[0], top + height, sides[1]], axis=1).astype(np.float32)


class _ImageFeed:
    lengths = None

    def __init__(
        self, split: Split, size: tuple[int, int], resolved: Resolved, caches: Caches
    ) -> None:
        self._pixels = Pixels(split, size, resolved.resizing, caches)
        self._count = len(split)
        self._seed, self._flips = resolved.seed, resolved.flips
        self.signature = {"pixels": self._pixels.spec}
        if resolved.augment and split.name == "train":
            self.signature["box"] = tf.TensorSpec([None, 4], tf.float32)

    def __len__(self) -> int:
        return self._count

    def load(self, share: Share) -> Batch:
        batch: Batch = {"pixels": self._pixels.load(share.rows)}
        if share.step is not None and "box" in self.signature:
            boxes = crop_boxes(self._seed, share.step, len(share.batch), flips=self._flips)
            batch["box"] = boxes[share.source]
        return batch


class ImageInputs(Inputs):
    kind = "image"
    rows_on_a_cpu = 8
    encoder: ImageEncoder
    _trace: Callable[[tf.Tensor], tf.Tensor] | None = None

    def inspect(self, train: Split, report: DataReport) -> dict[str, Any]:
        return {"image_size": self.encoder.size[0], "resizing": self.encoder.resizing.model_dump()}

    def feed(self, split: Split, resolved: Resolved, caches: Caches, tick: Tick) -> Feed:
        return _ImageFeed(split, self.encoder.size, resolved, caches)

    def encode(self, batch: Batch) -> tf.Tensor:
        images = tf.cast(batch["pixels"], tf.float32) / 255
        if "box" in batch:
            each = tf.range(tf.shape(images)[0])
            images = tf.image.crop_and_resize(images, batch["box"], each, self.encoder.size)
        return self._features(images)

    def _features(self, images: tf.Tensor) -> tf.Tensor:
        return self._trace(images) if self._trace else on_two_or_more(self.encoder, images)

    def encode_raw(self, inputs: tf.Tensor) -> tf.Tensor:
        size = self.encoder.size
        pixels = tf.map_fn(
            lambda encoded: read_image(encoded, size, self.encoder.resizing),
            inputs,
            fn_output_signature=tf.TensorSpec([*size, 3], tf.uint8),
        )
        return self.encode({"pixels": pixels})

    @contextmanager
    def traced_once(self) -> Iterator[None]:
        images = tf.TensorSpec([None, *self.encoder.size, 3])
        self._trace = tf.function(
            lambda x: on_two_or_more(self.encoder, x), [images], autograph=False
        )
        try:
            yield
        finally:
            self._trace = None

    def reusable(self, head: Callable[[tf.Tensor], tf.Tensor]) -> dict[str, Any]:
        """As a Hub image classifier: floats in [0, 1] to logits."""

        def call(images: tf.Tensor, training: bool = False) -> tf.Tensor:
            resized = resize(images, self.encoder.size, self.encoder.resizing, rounds=False)
            return head(self._features(resized))

        traced = tf.function(call, autograph=False)
        for training in (False, True):
            traced.get_concrete_function(tf.TensorSpec([None, None, None, 3]), training)
        return {"__call__": traced}

    def keras_features(self) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        """As Keras loads images: from 0 to 255, at any size."""
        images = keras.Input((None, None, 3), name="images")
        resized = keras_resize(images, self.encoder.size, self.encoder.resizing)
        return images, self.encoder.keras_features(resized)

    def portable(self, samples: list[Any]) -> Portable:
        size, about = self.encoder.size, about_images(self.encoder.size, self.encoder.resizing)
        return Portable(
            lambda inputs: {"features": self.encoder(inputs["images"])},
            image_specs(size),
            about,
            samples,
        )

    def preview(self, raw: bytes) -> dict[str, Any]:
        return {"thumbnail": thumbnail(raw, THUMBNAIL_SIZE)}

    @staticmethod
    def from_instance(instance: Any, about: About) -> bytes:
        return image_instance(instance)
