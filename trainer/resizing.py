"""Pictures brought to a model's size as its own processor does it, with Pillow's filters."""

from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from hubtune.reports import Resizing

WHOLE = Resizing()
"""All of the picture, stretched to fit."""
MOST_PIXELS_IN_TWO_PASSES = 2.1e6
"""Pillow scales the width, rounds, and scales the height, and a ResNet's features show that
rounding. But here it is much slower than one pass, which on a large photo outweighs decoding.
"""


def resize(
    images: tf.Tensor, size: tuple[int, int], how: Resizing, *, rounds: bool = True
) -> tf.Tensor:
    """A batch, to float32. With `rounds`, it is of whole numbers from 0 to 255, and stays so.

    Scaling and cropping are one step, so a thin picture costs no more than another.
    """
    settle = _whole_levels if rounds else tf.identity
    sides = tf.cast(tf.shape(images)[1:3], tf.float32)
    scaled, corner = _geometry(sides, size, how)
    factors = scaled / sides

    def scale(images: tf.Tensor, to: Any, by: Any, shift: Any) -> tf.Tensor:
        kernel = "keyscubic" if how.interpolation == "bicubic" else "triangle"
        return settle(
            tf.raw_ops.ScaleAndTranslate(
                images=images, size=to, scale=by, translation=shift, kernel_type=kernel
            )
        )

    def turned(images: tf.Tensor, axis: int) -> tf.Tensor:
        """With rows and columns swapped, and the new rows scaled. Whole rows are quick to mix."""
        images = tf.transpose(images, [0, 2, 1, 3])
        count, height, width, _ = tf.unstack(tf.shape(images))
        lines = tf.reshape(images, [count, height, 1, width * 3])
        mixed = scale(lines, [size[axis], 1], [factors[axis], 1.0], [-corner[axis], 0.0])
        return tf.reshape(mixed, [count, size[axis], width, 3])

    resized = tf.cond(
        tf.reduce_prod(sides) > MOST_PIXELS_IN_TWO_PASSES,
        lambda: scale(images, size, factors, -corner),
        lambda: turned(turned(images, 1), 0),
    )
    return tf.ensure_shape(resized, [None, *size, 3])


def keras_resize(images: Any, size: tuple[int, int], how: Resizing) -> Any:
    """The same for a symbolic batch. Keras's own crops to whole pixels before it scales."""
    ones = ops.ones_like(images[0, :, 0, 0]), ops.ones_like(images[0, 0, :, 0])
    sides = ops.stack([ops.sum(each) for each in ones])
    scaled, corner = _geometry(sides, size, how)
    for axis in (1, 0):
        step = 1 / (scaled[axis] / sides[axis])
        centres = (corner[axis] + np.arange(0.5, size[axis], dtype=np.float32)) * step
        apart = ops.abs(centres[:, None] - (ops.cumsum(ones[axis]) - 0.5)[None, :])
        weights = _filter(apart / ops.maximum(step, 1.0), how)
        equation = "ow,bhwc->bhoc" if axis else "oh,bhwc->bowc"
        mixed = ops.einsum(equation, weights / ops.sum(weights, 1, keepdims=True), images)
        images = ops.where(ops.prod(sides) > MOST_PIXELS_IN_TWO_PASSES, mixed, _whole_levels(mixed))
    return _whole_levels(images)


def _whole_levels(images: Any) -> Any:
    # Halves are common, and all go up, however float32 has rounded them.
    return ops.clip(ops.floor(images + 0.501), 0, 255)


def _geometry(sides: Any, size: tuple[int, int], how: Resizing) -> tuple[Any, Any]:
    """The scaled picture's height and width, and the top left corner of what is cut out of it."""
    least = np.array([int(each / how.crop_share + 1e-6) for each in size], np.float32)
    if not how.keeps_aspect:
        scaled = sides * 0 + least
    else:  # The long side is rounded down. In float32, a whole number must not fall short.
        scaled = ops.floor(sides * ops.max(ops.divide(least, sides)) + 1e-4)
        scaled = ops.maximum(scaled, least)
    margin = (scaled - np.array(size, np.float32)) / 2
    return scaled, ops.round(margin) if how.rounds_margin else ops.floor(margin)


def _filter(x: Any, how: Resizing) -> Any:
    if how.interpolation == "bilinear":
        return ops.relu(1 - x)
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    return ops.where(x < 1, near, ops.where(x < 2, far, 0.0))
