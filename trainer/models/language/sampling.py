"""How each row of a batch picks its next token."""

from typing import NamedTuple, Self

import tensorflow as tf

_COLDEST = 1e-6


class Sampler(NamedTuple):
    """A value for each row."""

    temperature: tf.Tensor
    top_p: tf.Tensor
    max_tokens: tf.Tensor
    seed: tf.Tensor

    @classmethod
    def greedy(cls, rows: tf.Tensor, limit: int) -> Self:
        zeros = tf.zeros([rows])
        return cls(zeros, zeros + 1, tf.fill([rows], limit), tf.cast(zeros, tf.int64))

    def pick(self, logits: tf.Tensor, written: tf.Tensor) -> tf.Tensor:
        """`written` counts each row's tokens so far."""
        logits = tf.cast(logits, tf.float32)
        likeliest, draws = tf.argmax(logits, -1, tf.int32), self.temperature > 0
        return tf.cond(
            tf.reduce_any(draws),
            lambda: tf.where(draws, self._draw(logits, written), likeliest),
            lambda: likeliest,
        )

    def _draw(self, logits: tf.Tensor, written: tf.Tensor) -> tf.Tensor:
        """By Gumbel's trick. The noise comes from the row's seed alone, not from its batch."""
        scaled = tf.nn.log_softmax(logits) / tf.maximum(self.temperature, _COLDEST)[:, None]
        ranked = tf.sort(scaled, direction="DESCENDING")
        likelier = tf.cumsum(tf.nn.softmax(ranked), axis=1, exclusive=True)
        top_p = self.top_p[:, None]
        is_kept = (likelier < top_p) | (top_p >= 1)
        least = tf.reduce_min(tf.where(is_kept, ranked, ranked[:, :1]), axis=1, keepdims=True)
        uniform = tf.map_fn(
            lambda seed: tf.random.stateless_uniform(tf.shape(logits)[1:], seed),
            tf.stack([self.seed, tf.cast(written, tf.int64)], axis=1),
            fn_output_signature=tf.float32,
        )
        noisy = scaled - tf.math.log(-tf.math.log(tf.maximum(uniform, 1e-20)))
        return tf.argmax(tf.where(scaled >= least, noisy, float("-inf")), -1, tf.int32)


SAMPLER_SPECS = [
    tf.TensorSpec([None], each) for each in (tf.float32, tf.float32, tf.int32, tf.int64)
]
