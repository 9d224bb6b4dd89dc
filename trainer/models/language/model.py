"""Sequence-to-sequence and causal language models, behind one interface.

Token ids travel in dense batches, padded with `PAD`. A prompt is a source with whatever the model
wants around it. A target ends with the end token, unless it was cut.
"""

from abc import abstractmethod
from typing import Any

import tensorflow as tf

from hubtune.tables.cells import BLANK_STARTS

from ...tokenizing.tokenizer import CHARACTERS_PER_TOKEN
from ..model import Capability, Model
from ..parts import Layer
from .sampling import Sampler
from .wording import Wording

Memory = tuple[tf.Tensor, tf.Tensor]
"""Keys and values, each [batch, heads, tokens, width]."""

PAD = -1
MASKED = -1e9
TEXTS = tf.TensorSpec([None], tf.string)
_BLANK_END = r"[\t-\r\x1c-\x1f\x85\p{Z}]+$", ""
"""As Python's `rstrip` sees it."""


class LanguageModel(Model):
    capabilities = Capability.TEXTS | Capability.GENERATION
    is_causal = False
    positions: int | None = None
    max_length: int | None
    wording: Wording

    @property
    @abstractmethod
    def projections(self) -> list[Any]:
        """The layers that make attention's queries and values."""

    @abstractmethod
    def target_states(self, prompts: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The hidden state that predicts each token of the targets."""

    def states(self, ids: tf.Tensor) -> tf.Tensor:
        """A causal model's hidden state after each token."""
        raise NotImplementedError("A sequence-to-sequence model reads no chats.")

    @abstractmethod
    def logits(self, states: tf.Tensor) -> tf.Tensor: ...

    @abstractmethod
    def _write(self, prompts: tf.Tensor, sampler: Sampler) -> tf.Tensor:
        """Ids for each prompt. Those past its end token or its `max_tokens` do not matter."""

    @property
    def framing_tokens(self) -> int:
        """How many a prompt has besides its source's."""
        frame = self.wording.frame
        return len(frame.first_ids) + sum(map(len, self.wording.around)) + len(frame.last_ids)

    def tokens(self, texts: tf.Tensor, limit: int) -> tf.RaggedTensor:
        return self.wording.ids(_start_of(texts, limit), limit)

    def prompts(self, sources: tf.Tensor, limit: int) -> tf.Tensor:
        frame, (before, after), rows = self.wording.frame, self.wording.around, tf.size(sources)
        sources = _as_in_training(tf.strings.regex_replace(sources, "\r\n?", "\n"))
        if frame.trims:
            sources = tf.strings.strip(sources)
        # Tokenized as one text, since a token may span the edge of the source.
        room = len(before) + limit + len(after)
        texts = frame.before + _start_of(sources, limit) + frame.after
        whole = self.wording.ids(texts, room + 1).to_tensor(PAD, shape=[None, room + 1])
        cut = tf.concat([whole[:, : room - len(after)], on_each_row(after, rows)], axis=1)
        fitted = tf.where(whole[:, room:] == PAD, whole[:, :room], cut)
        framed = [
            on_each_row(frame.first_ids, rows),
            tf.RaggedTensor.from_tensor(fitted, padding=PAD),
            on_each_row(frame.last_ids, rows),
        ]
        return tf.concat(framed, axis=1).to_tensor(PAD)

    def targets(self, texts: tf.Tensor, limit: int) -> tf.Tensor:
        ids = self.tokens(self.wording.lead + texts, limit + 1)
        ended = [ids, on_each_row([self.wording.end], tf.size(texts))]
        return tf.concat(ended, axis=1)[:, : limit + 1].to_tensor(PAD)

    def texts(self, ids: tf.Tensor) -> tf.Tensor:
        return _as_in_training(self.wording.texts(ids))

    def losses(self, prompts: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """For each row, the loss summed over its target's tokens, and their count."""
        logits = self.logits(self.target_states(prompts, targets))
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            tf.maximum(targets, 0), tf.cast(logits, tf.float32)
        )
        real = tf.cast(targets != PAD, tf.float32)
        return tf.stack([tf.reduce_sum(losses * real, 1), tf.reduce_sum(real, 1)], axis=1)

    def chat_losses(self, ids: tf.Tensor, trained: tf.Tensor) -> tf.Tensor:
        """As `losses`, over the tokens that `trained` marks. No other token gets logits."""
        states = self.states(ids)
        with tf.xla.experimental.jit_scope(compile_ops=False):  # It would compile for each count.
            is_target = trained[:, 1:]
            places = tf.where(is_target)
            logits = self.logits(tf.gather_nd(states, places))
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                tf.gather_nd(ids[:, 1:], places), tf.cast(logits, tf.float32)
            )
            sums = tf.math.unsorted_segment_sum(losses, places[:, 0], tf.shape(ids)[0])
        return tf.stack([sums, tf.reduce_sum(tf.cast(is_target, tf.float32), 1)], axis=1)

    def write(self, prompts: tf.Tensor, limit: int, sampler: Sampler) -> tf.Tensor:
        """`limit` ids for each prompt, with padding after the end token or `max_tokens`."""
        most = tf.minimum(sampler.max_tokens, limit)
        if self.is_causal and self.positions:
            most = tf.minimum(most, self.positions - lengths_of(prompts))
        ids = self._write(prompts, sampler._replace(max_tokens=most))
        ids = tf.pad(ids, [[0, 0], [0, limit - tf.shape(ids)[1]]])
        ends = tf.cumsum(tf.cast(ids == self.wording.end, tf.int32), axis=1, exclusive=True)
        is_written = (ends == 0) & tf.sequence_mask(most, limit)
        return tf.ensure_shape(tf.where(is_written, ids, PAD), [None, limit])

    def generate(self, prompts: tf.Tensor, limit: int) -> tf.Tensor:
        """`limit` ids for each prompt: the likeliest token at each step, until the end token."""
        return self.without_end(
            self.write(prompts, limit, Sampler.greedy(tf.shape(prompts)[0], limit))
        )

    def without_end(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.where(ids == self.wording.end, PAD, ids)


def lengths_of(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(ids != PAD, tf.int32), axis=1)


def by_token(layer: Layer, vectors: tf.Tensor) -> tf.Tensor:
    """As one matrix product, which with its gradient is far cheaper than a batch of them."""
    outputs = layer(tf.reshape(vectors, [-1, vectors.shape[-1]]))
    shaped = tf.reshape(outputs, [*tf.unstack(tf.shape(vectors)[:-1]), outputs.shape[-1]])
    return tf.ensure_shape(shaped, [*vectors.shape[:-1], outputs.shape[-1]])


def on_each_row(ids: list[int], rows: tf.Tensor) -> tf.Tensor:
    return tf.tile(tf.constant([ids], tf.int32), [rows, 1])


def _start_of(texts: tf.Tensor, tokens: int) -> tf.Tensor:
    return tf.strings.substr(texts, 0, tokens * CHARACTERS_PER_TOKEN, unit="UTF8_CHAR")


def _as_in_training(texts: tf.Tensor) -> tf.Tensor:
    for pattern, replacement in (_BLANK_END, *BLANK_STARTS):
        texts = tf.strings.regex_replace(texts, pattern, replacement, replace_global=False)
    return texts
