"""A split's images at a model's size, each decoded once."""

import base64
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image

from hubtune.reports import Resizing

from ..caches import Caches
from ..data.examples import Split
from ..images import decode_image, read_image
from ..training.batches import Rows


class Pixels:
    def __init__(self, split: Split, size: tuple[int, int], how: Resizing, caches: Caches) -> None:
        self.spec = tf.TensorSpec([None, *size, 3], tf.uint8)
        self._split = split
        self._read = tf.function(
            lambda encoded: read_image(encoded, size, how), autograph=False
        ).get_concrete_function(tf.TensorSpec([], tf.string))
        self._decoders = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="decode")
        self._cache = caches.pixels(split.name, (*size, 3), how)

    def load(self, rows: Rows) -> NDArray[np.uint8]:
        return np.stack(list(self._decoders.map(self._load_one, rows)))

    def _load_one(self, row: int) -> NDArray[np.uint8]:
        if (cached := self._cache.read(int(row))) is not None:
            return cached
        [encoded] = self._split.read("input", [row])
        with tf.device("CPU:0"):  # Otherwise each full-size picture would visit the first GPU.
            pixels: NDArray[np.uint8] = self._read(tf.constant(encoded)).numpy()
        self._cache.write(int(row), pixels)
        return pixels


def thumbnail(encoded: bytes, side: int) -> str:
    """A small, upright JPEG, in base64."""
    with tf.device("CPU:0"):
        picture = Image.fromarray(decode_image(tf.constant(encoded)).numpy())
    picture.thumbnail((side, side))
    picture.save(small := io.BytesIO(), "JPEG")
    return base64.b64encode(small.getvalue()).decode()
