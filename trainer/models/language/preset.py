"""The language models that KerasHub builds, such as BART, GPT-2 and Llama."""

from dataclasses import replace
from typing import Any

import keras
import keras_hub
import tensorflow as tf

from ...patches import update_slices_without_xla
from ..backbone import Preset, is_keras_preset
from ..checkpoint import unsupported
from ..model import ModelRequest
from .model import PAD, LanguageModel, on_each_row
from .wording import CheckpointWording, PresetWording

_PROJECTIONS = ("query", "value", "query_dense", "value_dense")
_CAUSAL_INPUTS = {"token_ids", "padding_mask"}
_SEQ2SEQ_INPUTS = {f"{side}_{name}" for side in ("encoder", "decoder") for name in _CAUSAL_INPUTS}

update_slices_without_xla()


class PresetLanguage(Preset, LanguageModel):
    def __init__(self, request: ModelRequest, config: dict[str, Any], task_class: Any) -> None:
        # Every step reads the whole table for its logits, so there is nothing to gain by sharding.
        super().__init__(replace(request, embedding_devices=()))
        if set(self._backbone.input) not in (_CAUSAL_INPUTS, _SEQ2SEQ_INPUTS):
            raise unsupported(config)
        self.is_causal = set(self._backbone.input) == _CAUSAL_INPUTS
        self.max_length = request.max_length
        self.positions = getattr(
            self._backbone, "max_sequence_length", config.get("max_position_embeddings")
        )
        with request.scope():
            self._task = task_class(self._backbone, compile=False)
        self._task.sampler = keras_hub.samplers.GreedySampler()
        if is_keras_preset(config):
            self.wording = PresetWording(
                task_class.preprocessor_cls.tokenizer_cls.from_preset(str(request.folder)),
                is_causal=self.is_causal,
                is_bart=isinstance(self._backbone, keras_hub.models.BartBackbone),
            )
        else:
            self.wording = CheckpointWording(request.folder, config, is_causal=self.is_causal)
        self.kept += self.wording.kept

    @property
    def projections(self) -> list[Any]:
        return [
            layer
            for layer in self._backbone._flatten_layers()
            if isinstance(layer, keras.layers.EinsumDense) and layer.name in _PROJECTIONS
        ]

    def target_states(self, prompts: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        if not self.is_causal:
            start = on_each_row(self.wording.decoder_start, tf.shape(targets)[0])
            written = tf.concat([start, targets[:, :-1]], axis=1)
            inputs = _masked(prompts, "encoder_") | _masked(written, "decoder_")
            states = self._backbone(inputs, training=False)["decoder_sequence_output"]
            return states[:, len(self.wording.decoder_start) - 1 :]
        lengths, both = _lengths(prompts), tf.concat([prompts, targets[:, :-1]], axis=1)
        # Close the gap that padding leaves between each prompt and its target.
        places = tf.range(tf.shape(both)[1])[None]
        places += tf.where(places < lengths, 0, tf.shape(prompts)[1] - lengths)
        padded = tf.pad(both, [[0, 0], [0, 1]], constant_values=PAD)
        ids = tf.gather(padded, tf.minimum(places, tf.shape(both)[1]), batch_dims=1)
        states = self._backbone(_masked(ids), training=False)
        return tf.gather(states, lengths - 1 + tf.range(tf.shape(targets)[1]), batch_dims=1)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        return self._backbone.token_embedding(states, reverse=True)

    def _write(self, prompts: tf.Tensor, limit: int) -> tf.Tensor:
        end = self.wording.end
        given = (
            prompts
            if self.is_causal
            else on_each_row(self.wording.decoder_start, tf.shape(prompts)[0])
        )
        lengths = _lengths(given)
        room = tf.pad(given[:, : tf.reduce_max(lengths)], [[0, 0], [0, limit]], constant_values=PAD)
        side = "" if self.is_causal else "decoder_"
        inputs = _masked(room, side) | ({} if self.is_causal else _masked(prompts, "encoder_"))
        # The sampler takes any unwritten place that holds the end token for the end.
        inputs[f"{side}token_ids"] = tf.where(room == PAD, int(end == 0), room)
        written = self._task.generate_step(inputs, stop_token_ids=[end])[f"{side}token_ids"]
        return tf.gather(written, lengths + tf.range(limit), batch_dims=1)


def _lengths(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(ids != PAD, tf.int32), axis=1, keepdims=True)


def _masked(ids: tf.Tensor, side: str = "") -> dict[str, tf.Tensor]:
    return {
        f"{side}token_ids": tf.maximum(ids, 0),
        f"{side}padding_mask": tf.cast(ids != PAD, tf.int32),
    }
