"""KerasHub's sequence-to-sequence and causal language models, behind one interface.

Token ids travel in dense batches, padded with `PAD`. A prompt is a source with whatever the model
wants around it. A target ends with the end token, unless it was cut.
"""

from dataclasses import replace
from typing import Any

import keras
import keras_hub
import tensorflow as tf
from keras.src.backend.tensorflow import core as keras_backend

from .backbone import Preset, resources_of, unsupported
from .model import ModelRequest

PAD = -1
TEXTS = tf.TensorSpec([None], tf.string)
CHARACTERS_PER_TOKEN = 16
"""More than any text averages. What lies past this is cut before it is tokenized."""

_CAUSAL_INPUTS = {"token_ids", "padding_mask"}
_SEQ2SEQ_INPUTS = {f"{side}_{name}" for side in ("encoder", "decoder") for name in _CAUSAL_INPUTS}
_CHATML = ("<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n")
_PLAIN = ("", "\n\n###\n\n")


def _update_slice(inputs: Any, updates: Any, start: Any) -> tf.Tensor:
    begin = tf.stack([tf.cast(each, tf.int32) for each in start])
    return tf.raw_ops.TensorStridedSliceUpdate(
        input=inputs,
        begin=begin,
        end=begin + tf.shape(updates),
        strides=tf.ones_like(begin),
        value=updates,
    )


# Keras updates the attention cache with an XLA operation. That compiles again for every shape, and
# TensorFlow Serving runs it only with a flag.
keras_backend.dynamic_update_slice = _update_slice


class LanguageModel(Preset):
    kind = "language"

    def __init__(self, request: ModelRequest, config: dict[str, Any], task_class: Any) -> None:
        # Every step reads the whole table for its logits, so there is nothing to gain by sharding.
        super().__init__(replace(request, embedding_devices=()))
        if set(self._backbone.input) not in (_CAUSAL_INPUTS, _SEQ2SEQ_INPUTS):
            raise unsupported(config)
        self.is_causal = set(self._backbone.input) == _CAUSAL_INPUTS
        self.max_length = request.max_length
        self.positions: int | None = getattr(
            self._backbone, "max_sequence_length", config.get("max_position_embeddings")
        )
        with request.scope():
            self._task = task_class(self._backbone, compile=False)
        self._task.sampler = keras_hub.samplers.GreedySampler()
        self._tokenizer = task_class.preprocessor_cls.tokenizer_cls.from_preset(str(request.folder))
        self._end: int = self._tokenizer.end_token_id
        self._tokenize = tf.function(
            self._tokenizer.tokenize, input_signature=[TEXTS], autograph=False
        )
        self._frame()
        self.kept += resources_of(self._tokenizer)

    @property
    def layers(self) -> list[keras.Layer]:
        return list(self._backbone._flatten_layers())

    @property
    def framing_tokens(self) -> int:
        """How many a prompt has besides its source's."""
        return len(self._before) + len(self._after)

    def _frame(self) -> None:
        start, end = self._tokenizer.start_token_id, self._end
        chats = self.is_causal and self._tokenizer.end_token == "<|im_end|>"
        # This also has the tokenizer make its tables, which an export must find made.
        before, after = self.tokens(tf.constant(_CHATML if chats else _PLAIN), 32).to_list()
        self._before = before if chats or start is None else [start]
        self._after = after if self.is_causal else [end]
        is_bart = isinstance(self._backbone, keras_hub.models.BartBackbone)
        self._decoder_start = [end, start] if is_bart else [start]

    def tokens(self, texts: tf.Tensor, limit: int) -> tf.RaggedTensor:
        cut = tf.strings.substr(texts, 0, limit * CHARACTERS_PER_TOKEN, unit="UTF8_CHAR")
        ids = self._tokenize(cut)
        return tf.ragged.boolean_mask(ids, ids >= 0)[:, :limit]  # A vocabulary may lack a byte.

    def prompts(self, sources: tf.Tensor, limit: int) -> tf.Tensor:
        as_in_training = tf.strings.regex_replace(tf.strings.strip(sources), "\r\n?", "\n")
        ids, rows = self.tokens(as_in_training, limit), tf.size(sources)
        framed = [_on_each_row(self._before, rows), ids, _on_each_row(self._after, rows)]
        return tf.concat(framed, axis=1).to_tensor(PAD)

    def targets(self, texts: tf.Tensor, limit: int) -> tf.Tensor:
        ended = [self.tokens(texts, limit + 1), _on_each_row([self._end], tf.size(texts))]
        return tf.concat(ended, axis=1)[:, : limit + 1].to_tensor(PAD)

    def texts(self, ids: tf.Tensor) -> tf.Tensor:
        special = tf.reduce_any(ids[..., None] == self._tokenizer.special_token_ids, axis=-1)
        words = (ids >= 0) & (ids < self._tokenizer.vocabulary_size()) & ~special
        texts = self._tokenizer.detokenize(tf.ragged.boolean_mask(ids, words))
        # A model may stop in the middle of a character.
        return tf.strings.strip(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"))

    def target_states(self, prompts: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The hidden state that predicts each token of the targets."""
        if not self.is_causal:
            start = _on_each_row(self._decoder_start, tf.shape(targets)[0])
            written = tf.concat([start, targets[:, :-1]], axis=1)
            inputs = _masked(prompts, "encoder_") | _masked(written, "decoder_")
            states = self._backbone(inputs, training=False)["decoder_sequence_output"]
            return states[:, len(self._decoder_start) - 1 :]
        lengths, both = _lengths(prompts), tf.concat([prompts, targets[:, :-1]], axis=1)
        # Close the gap that padding leaves between each prompt and its target.
        places = tf.range(tf.shape(both)[1])[None]
        places += tf.where(places < lengths, 0, tf.shape(prompts)[1] - lengths)
        padded = tf.pad(both, [[0, 0], [0, 1]], constant_values=PAD)
        ids = tf.gather(padded, tf.minimum(places, tf.shape(both)[1]), batch_dims=1)
        states = self._backbone(_masked(ids), training=False)
        return tf.gather(states, lengths - 1 + tf.range(tf.shape(targets)[1]), batch_dims=1)

    def losses(self, prompts: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """For each row, the loss summed over its target's tokens, and their count."""
        logits = self._backbone.token_embedding(self.target_states(prompts, targets), reverse=True)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            tf.maximum(targets, 0), tf.cast(logits, tf.float32)
        )
        real = tf.cast(targets != PAD, tf.float32)
        return tf.stack([tf.reduce_sum(losses * real, 1), tf.reduce_sum(real, 1)], axis=1)

    def generate(self, prompts: tf.Tensor, limit: int) -> tf.Tensor:
        """`limit` ids for each prompt: the likeliest token at each step, until the end token."""
        given = (
            prompts if self.is_causal else _on_each_row(self._decoder_start, tf.shape(prompts)[0])
        )
        lengths = _lengths(given)
        room = tf.pad(given[:, : tf.reduce_max(lengths)], [[0, 0], [0, limit]], constant_values=PAD)
        side = "" if self.is_causal else "decoder_"
        inputs = _masked(room, side) | ({} if self.is_causal else _masked(prompts, "encoder_"))
        # The sampler takes any unwritten place that holds the end token for the end.
        inputs[f"{side}token_ids"] = tf.where(room == PAD, int(self._end == 0), room)
        written = self._task.generate_step(inputs, stop_token_ids=[self._end])[f"{side}token_ids"]
        ids = tf.gather(written, lengths + tf.range(limit), batch_dims=1)
        ended = tf.cumsum(tf.cast(ids == self._end, tf.int32), axis=1) > 0
        return tf.ensure_shape(tf.where(ended, PAD, ids), [None, limit])


def _on_each_row(ids: list[int], rows: tf.Tensor) -> tf.Tensor:
    return tf.tile(tf.constant([ids], tf.int32), [rows, 1])


def _lengths(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(ids != PAD, tf.int32), axis=1, keepdims=True)


def _masked(ids: tf.Tensor, side: str = "") -> dict[str, tf.Tensor]:
    return {
        f"{side}token_ids": tf.maximum(ids, 0),
        f"{side}padding_mask": tf.cast(ids != PAD, tf.int32),
    }
