"""A batch as a matrix with a row for each token, and the way to attention's heads and back."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from keras import ops

from ...dropout import dropout


class TokenRows:
    """Padding has rows too, so every shape follows from the batch's."""

    def __init__(self, mask: Any) -> None:
        self._length = ops.shape(mask)[1]

    def of_batch(self, vectors: Any) -> Any:
        return ops.reshape(vectors, (-1, vectors.shape[-1]))

    def to_batch(self, tokens: Any) -> Any:
        return ops.reshape(tokens, (-1, self._length, tokens.shape[-1]))

    def to_heads(self, joined: Any, heads: int) -> Sequence[Any]:
        """Queries, keys and values, each by text, head and place."""
        shape = (-1, self._length, heads, joined.shape[-1] // (3 * heads))
        parts = ops.split(joined, 3, axis=-1)
        return [ops.transpose(ops.reshape(each, shape), (0, 2, 1, 3)) for each in parts]

    def of_heads(self, mixed: Any) -> Any:
        _, heads, _, width = mixed.shape
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, heads * width))

    def dropout(self, tokens: Any, rate: float) -> Any:
        return dropout(tokens, rate)


class RealTokenRows(TokenRows):
    """Padding has none, which spares a CPU its dense layers. Only attention sees it."""

    def __init__(self, mask: tf.Tensor) -> None:
        self._mask = mask = tf.cast(mask, tf.bool)
        self._texts, self._length = tf.unstack(tf.shape(mask))
        flat = tf.reshape(mask, [-1])
        flat = tf.concat([flat[:1] | ~tf.reduce_any(flat), flat[1:]], 0)  # Never no row at all.
        self._places = tf.cast(tf.where(flat)[:, 0], tf.int32)
        # Padding borrows the row before it. Nothing attends to it, so it gives no gradient.
        rows = tf.maximum(tf.cumsum(tf.cast(flat, tf.int32)) - 1, 0)
        self._rows = tf.reshape(rows, [self._texts, 1, self._length])

    def of_batch(self, vectors: Any) -> Any:
        return _moved(vectors, self._places, self._rows[:, 0], real_before=self._mask)

    def to_batch(self, tokens: Any) -> Any:
        real = tf.cast(self._mask[..., None], tokens.dtype)
        return _moved(tokens, self._rows[:, 0], self._places) * real

    def to_heads(self, joined: Any, heads: int) -> Sequence[Any]:
        parts = tf.reshape(tf.range(3 * heads), [3, 1, heads, 1])
        part_size = self._texts * heads * self._length
        back = self._by_head(heads)[:, None] + tf.range(3)[:, None] * part_size
        split = tf.reshape(joined, [-1, 3, heads, joined.shape[-1] // (3 * heads)])
        return [*tf.unstack(_moved(split, self._rows * 3 * heads + parts, back), 3)]

    def of_heads(self, mixed: Any) -> Any:
        _, heads, _, width = mixed.shape
        back = self._rows * heads + tf.range(heads)[:, None]
        moved = _moved(mixed, self._by_head(heads), back, real_before=self._mask[:, None])
        return tf.reshape(moved, [-1, heads * width])

    def dropout(self, tokens: Any, rate: float) -> Any:
        return dropout(tokens, rate, among=(self._places, self._texts * self._length))

    def _by_head(self, heads: int) -> tf.Tensor:
        """For each row and head, its number by text, head and place."""
        text, place = self._places // self._length, self._places % self._length
        return (text[:, None] * heads + tf.range(heads)) * self._length + place[:, None]


def _moved(
    vectors: tf.Tensor, there: tf.Tensor, back: tf.Tensor, real_before: tf.Tensor | None = None
) -> tf.Tensor:
    """The vectors that `there` numbers. Gathering by `back` beats the usual gradient."""
    width = vectors.shape[-1]

    def gradient(above: tf.Tensor) -> tf.Tensor:
        found = tf.gather(tf.reshape(above, [-1, width]), back)
        if real_before is None:
            return found
        return found * tf.cast(real_before[..., None], found.dtype)

    def forward(vectors: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.gather(tf.reshape(vectors, [-1, width]), there), gradient

    return tf.custom_gradient(forward)(vectors)
