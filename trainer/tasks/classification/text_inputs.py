"""Texts as a classifier's inputs."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hubtune.reports import DataReport, Resolved

from ...caches import Caches
from ...channel import Tick
from ...data.examples import Split
from ...exported import About
from ...exports.export import Portable
from ...exports.onnx.inputs import as_tokenized, token_specs, tokenizer_of
from ...models.model import Model, TextEncoder
from ...models.text.encoder import CheckpointText
from ...training.batches import Rows
from ...training.protocols import Batch, Feed
from ..instances import HARD_TEXTS, text_instance
from ..text_feed import TokenFeed, Tokenizer, WholeTextFeed, real_lengths
from .inputs import Inputs

TRUNCATION_SAMPLE = 10_000
PREVIEW_CHARACTERS = 1000


class TextInputs(Inputs):
    kind = "text"
    encoder: TextEncoder

    def __init__(self, encoder: Model, only: str = "") -> None:
        """`only` names the field of one text of a pair, to be read by itself."""
        super().__init__(encoder)
        self._only = only
        self._tokenizer: Tokenizer | None = None

    def inspect(self, train: Split, report: DataReport) -> dict[str, Any]:
        limit = self.encoder.max_length
        if limit and self.encoder.mask_name:
            sample = np.random.default_rng(0).permutation(len(train))[:TRUNCATION_SAMPLE]
            lengths = self.lengths(train, sample)
            report.truncated_share = share = float(np.mean(lengths >= limit))
            if share >= 0.05:
                report.warnings.append(
                    f"{share:.0%} of the texts reach the limit of {limit} tokens and are cut "
                    "there. `max_length` sets it."
                )
        return {"max_length": limit}

    def lengths(self, split: Split, rows: Rows) -> Rows:
        counted = self._tokenizer_for(split).in_parallel(split, rows)
        return np.concatenate([each for _, each in counted])

    def feed(self, split: Split, resolved: Resolved, caches: Caches, tick: Tick) -> Feed:
        if self.encoder.mask_name:
            return TokenFeed(split, self._tokenizer_for(split), caches, tick)
        return WholeTextFeed(split, self._tokenizer_for(split))

    def _tokenizer_for(self, split: Split) -> Tokenizer:
        """Traced once: a job's splits have the same fields."""
        self._tokenizer = self._tokenizer or Tokenizer(self.encoder, split, self._only)
        return self._tokenizer

    def encode(self, batch: Batch) -> tf.Tensor:
        return self.encoder(batch)

    def encode_raw(self, inputs: tf.Tensor) -> tf.Tensor:
        segments = tf.unstack(inputs, axis=1) if inputs.shape.rank == 2 else [inputs]
        tokens = self.encoder.tokenize(segments)
        if self.encoder.mask_name:
            width = tf.maximum(tf.reduce_max(real_lengths(tokens[self.encoder.mask_name])), 1)
            tokens = {name: each[:, :width] for name, each in tokens.items()}
        return self.encoder(tokens)

    def keras_features(self) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        texts = keras.Input((), dtype="string", name="texts")
        return texts, self.encoder.keras_features(texts)

    def portable(self, samples: list[Any]) -> Portable:
        encoder = self.encoder
        assert isinstance(encoder, CheckpointText)
        return Portable(
            lambda inputs: {"features": encoder(as_tokenized(inputs))},
            token_specs(),
            {"max_length": encoder.max_length, "embeds_apart": False},
            [x.decode() if isinstance(x, bytes) else [*map(bytes.decode, x)] for x in samples],
            tokenizer_of(encoder, encoder.max_length),
        )

    def hard_samples(self, about: About) -> list[Any]:
        return [(text, text) if about.pairs else text for text in map(str.encode, HARD_TEXTS)]

    def preview(self, raw: bytes | tuple[bytes, bytes]) -> dict[str, Any]:
        segments = [raw] if isinstance(raw, bytes) else raw
        return {"texts": [each.decode()[:PREVIEW_CHARACTERS] for each in segments]}

    @staticmethod
    def from_instance(instance: Any, about: About) -> bytes | Sequence[bytes]:
        if not about.pairs:
            return text_instance(instance)
        if not isinstance(instance, list) or len(instance) != 2:
            raise ValueError("the model takes a list of two texts")
        return [text_instance(each) for each in instance]
