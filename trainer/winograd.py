"""A 3 by 3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3).

cuDNN picks it by itself, but oneDNN has none for float32. Here it is a gather and four matrix
products, so its gradients come by themselves and are as cheap.
"""

import numpy as np
import tensorflow as tf

_TILE, _PATCH = 4, 6
_POINTS = np.array([0, 1, -1, 0.5, -2])
"""With infinity. Of the usual choices, these round least."""


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_PATCH, _OF_KERNEL, _TO_TILE = (
    np.kron(each, each).astype(np.float32)
    for each in (np.linalg.inv(_evaluation(_PATCH)).T, _evaluation(3), _evaluation(_TILE).T)
)


def transformed_kernel(kernel: tf.Tensor) -> tf.Tensor:
    return _transformed(_OF_KERNEL, kernel, [_PATCH**2, *kernel.shape[2:]])


def convolve(maps: tf.Tensor, weights: tf.Tensor, padding: int) -> tf.Tensor:
    """With a stride of 1, on channels-last maps that get `padding` zeros on each side."""
    (_, channels, filters), count = weights.shape, tf.shape(maps)[0]
    size = tf.shape(maps)[1:3] + 2 * padding - 2
    tiles = -(-size // _TILE)
    after = tiles * _TILE - size + padding
    padded = tf.pad(maps, [[0, 0], [padding, after[0]], [padding, after[1]], [0, 0]])

    pixels = tf.reshape(padded, [-1, channels])
    patches = tf.gather(pixels, _places(count, tiles[0], tiles[1]))
    inputs = _transformed(_OF_PATCH, patches, [_PATCH**2, -1, channels])
    outputs = _transformed(_TO_TILE, inputs @ weights, [_TILE, _TILE, -1, tiles[1], filters])

    whole = [count, tiles[0] * _TILE, tiles[1] * _TILE, filters]
    outputs = tf.reshape(tf.transpose(outputs, [2, 0, 3, 1, 4]), whole)
    sides = [side and side + 2 * padding - 2 for side in maps.shape[1:3]]
    cut = tf.slice(outputs, [0] * 4, [count, size[0], size[1], filters])
    return tf.ensure_shape(cut, [maps.shape[0], *sides, filters])


def _transformed(matrix: np.ndarray, values: tf.Tensor, shape: list[int]) -> tf.Tensor:
    return tf.reshape(tf.constant(matrix) @ tf.reshape(values, [matrix.shape[1], -1]), shape)


def _places(count: tf.Tensor, down: tf.Tensor, across: tf.Tensor) -> tf.Tensor:
    """For each place in a patch and each patch, its pixel's number in the padded maps."""
    height, width = down * _TILE + 2, across * _TILE + 2
    rows = tf.range(count)[:, None] * height + tf.range(down) * _TILE
    corners = rows[..., None] * width + tf.range(across) * _TILE
    within = tf.range(_PATCH)[:, None] * width + tf.range(_PATCH)
    return tf.reshape(within, [-1, 1]) + tf.reshape(corners, [-1])
