"""The language models that KerasHub builds, such as BART and GPT-2."""

from dataclasses import dataclass, replace
from typing import Any

import keras
import keras_hub
import tensorflow as tf

from ...patches import replace_call, update_slices_without_xla
from ..backbone import Preset, is_keras_preset
from ..checkpoint import unsupported
from ..model import ModelRequest
from .model import PAD, LanguageModel, by_token, lengths_of, on_each_row
from .sampling import Sampler
from .wording import CheckpointWording, PresetWording

_PROJECTIONS = ("query", "value", "query_dense", "value_dense")
_CAUSAL_INPUTS = {"token_ids", "padding_mask"}
_SEQ2SEQ_INPUTS = {f"{side}_{name}" for side in ("encoder", "decoder") for name in _CAUSAL_INPUTS}

update_slices_without_xla()


class PresetLanguage(Preset, LanguageModel):
    def __init__(
        self, request: ModelRequest, config: dict[str, Any], task_class: Any, **options: Any
    ) -> None:
        # Every step reads the whole table for its logits, so there is nothing to gain by sharding.
        super().__init__(replace(request, embedding_devices=()), **options)
        if set(self._backbone.input) not in (_CAUSAL_INPUTS, _SEQ2SEQ_INPUTS):
            raise unsupported(config)
        self.is_causal = set(self._backbone.input) == _CAUSAL_INPUTS
        self.max_length = request.max_length
        self.positions = getattr(
            self._backbone, "max_sequence_length", config.get("max_position_embeddings")
        )
        with request.scope():
            self._task = task_class(self._backbone, compile=False)
        for layer in self._backbone._flatten_layers():
            if type(layer) is keras.layers.Dense:
                _in_one_product(layer)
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
        lengths, both = lengths_of(prompts)[:, None], tf.concat([prompts, targets[:, :-1]], axis=1)
        # Close the gap that padding leaves between each prompt and its target.
        places = tf.range(tf.shape(both)[1])[None]
        places += tf.where(places < lengths, 0, tf.shape(prompts)[1] - lengths)
        padded = tf.pad(both, [[0, 0], [0, 1]], constant_values=PAD)
        ids = tf.gather(padded, tf.minimum(places, tf.shape(both)[1]), batch_dims=1)
        last = lengths - 1 + tf.range(tf.shape(targets)[1])
        return tf.gather(self.states(ids), last, batch_dims=1)

    def states(self, ids: tf.Tensor) -> tf.Tensor:
        return self._backbone(_masked(ids), training=False)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        return by_token(lambda each: self._backbone.token_embedding(each, reverse=True), states)

    def _write(self, prompts: tf.Tensor, sampler: Sampler) -> tf.Tensor:
        given = (
            prompts
            if self.is_causal
            else on_each_row(self.wording.decoder_start, tf.shape(prompts)[0])
        )
        lengths, most = lengths_of(given), tf.reduce_max(sampler.max_tokens)
        width = tf.reduce_max(lengths + sampler.max_tokens)
        room = tf.pad(given, [[0, 0], [0, most]], constant_values=PAD)[:, :width]
        side = "" if self.is_causal else "decoder_"
        inputs = _masked(room, side) | ({} if self.is_causal else _masked(prompts, "encoder_"))
        self._task.sampler = _Loop(sampler, lengths, self.wording.end)
        written = self._task.generate_step(inputs)[f"{side}token_ids"]
        places = tf.minimum(lengths[:, None] + tf.range(most), width - 1)
        return tf.gather(written, places, batch_dims=1)


@dataclass
class _Loop:
    """Stands in for KerasHub's sampler, which has one seed and one length for the whole batch."""

    sampler: Sampler
    lengths: tf.Tensor
    end: int

    def __call__(self, next: Any, prompt: tf.Tensor, cache: Any, index: Any, **_: Any) -> tf.Tensor:
        def extend(ids: tf.Tensor, past: Any, at: tf.Tensor, done: tf.Tensor) -> Any:
            logits, _, past = next(ids, past, at)
            written = at - self.lengths  # Below 0, the row is still in its prompt.
            picked, writes = self.sampler.pick(logits, written), (written >= 0) & ~done
            here = writes[:, None] & (tf.range(tf.shape(ids)[1]) == at)
            done |= writes & ((picked == self.end) | (written + 1 >= self.sampler.max_tokens))
            state = tf.where(here, picked[:, None], ids), past, at + 1, done
            return tf.nest.map_structure(
                lambda new, old: tf.ensure_shape(new, old.shape), state, start
            )

        start = prompt, cache, index, tf.zeros_like(self.lengths, tf.bool)
        return tf.while_loop(lambda *state: ~tf.reduce_all(state[-1]), extend, start)[0]


def _in_one_product(layer: keras.Layer) -> None:
    own = layer.call
    replace_call(layer, lambda inputs, **_: by_token(own, inputs))


def _masked(ids: tf.Tensor, side: str = "") -> dict[str, tf.Tensor]:
    return {
        f"{side}token_ids": tf.maximum(ids, 0),
        f"{side}padding_mask": tf.cast(ids != PAD, tf.int32),
    }
