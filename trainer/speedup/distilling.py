"""How far a cut model's last states are from its teacher's.

States say far more about an example than its label does, and every task has them.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..models.branches import States

WEIGHT = 5.0
"""Beside the task's own loss."""
_SIGNS_BY_POSITION = 512
_TINY = 1e-12


def _weighted(states: States) -> tuple[tf.Tensor, tf.Tensor]:
    """The vectors in float32, and each position's share of its example."""
    real = tf.cast(states.real, tf.float32)
    return tf.cast(states.vectors, tf.float32), real / tf.reduce_sum(real, 1, keepdims=True)


def _squares(vectors: tf.Tensor, shares: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For each example: the mean of its vectors' squared lengths, and that of their mean."""
    each = tf.reduce_sum(tf.reduce_sum(tf.square(vectors), axis=2) * shares, axis=1)
    return each, tf.reduce_sum(tf.square(tf.reduce_sum(vectors * shares[..., None], 1)), axis=1)


def distance(student: States, teacher: States) -> tf.Tensor:
    """For each example, relative to the teacher's size. A head reads positions, or their mean."""
    (own, shares), wanted = _weighted(student), tf.stop_gradient(_weighted(teacher)[0])
    pairs = zip(_squares(own - wanted, shares), _squares(wanted, shares), strict=True)
    return WEIGHT * tf.add_n([error / (size + _TINY) for error, size in pairs])


def random_projection(
    states: States, numbers: tf.Tensor, seed: Sequence[int], examples: int
) -> tf.Tensor:
    """For each example, a number whose squared change is on average the `distance` moved."""
    vectors, shares = _weighted(states)
    random = np.random.default_rng([*seed, 3])

    def signs(width: int) -> tf.Tensor:
        return tf.gather(np.float32(random.choice([-1, 1], (examples, width))), numbers)

    projected = tf.reduce_sum(vectors * signs(vectors.shape[-1])[:, None], axis=2)
    positions = tf.range(tf.shape(shares)[1]) % _SIGNS_BY_POSITION
    flips = tf.gather(signs(_SIGNS_BY_POSITION), positions, axis=1)
    of_each, of_mean = (tf.math.rsqrt(each + _TINY)[:, None] for each in _squares(vectors, shares))
    factors = tf.stop_gradient(flips * tf.sqrt(shares) * of_each + shares * of_mean)
    return WEIGHT**0.5 * tf.reduce_sum(projected * factors, axis=1)
