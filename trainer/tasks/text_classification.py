"""Texts as a classifier's inputs: batched by length, with their padding cut off."""

import base64
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hubtune.reports import DataReport, Resolved

from ..data.examples import Split
from ..exported import About
from ..models.encoder import Tensors, TextEncoder
from ..training.batches import Rows, Share, inference_batches
from ..training.protocols import Batch, Feed
from .inputs import Inputs, Tick

TRUNCATION_SAMPLE = 10_000
TOKENIZER_BATCH = 512
PREVIEW_CHARACTERS = 1000
HARD_TEXTS = ("", " ", "Привет, 世界! مرحبا 🙂", "word " * 2000)


def padded_width(tokens: int) -> int:
    """Round up to one of a few widths, wasting at most a quarter beyond the short ones."""
    unit = max(4, 1 << max(tokens.bit_length() - 3, 0))
    return -(-tokens // unit) * unit


class _TextFeed:
    def __init__(self, split: Split, encoder: TextEncoder, tick: Tick = lambda: None) -> None:
        self._tick = tick
        self._split = split
        self._encoder = encoder
        self._fields = [name for name in ("input", "input_pair") if split.has(name)]
        self._tokenizer: Callable[..., Tensors] = tf.function(
            lambda *segments: encoder.tokenize(segments), autograph=False
        ).get_concrete_function(*[tf.TensorSpec([None], tf.string)] * len(self._fields))
        self.signature = {
            name: tf.TensorSpec(
                [None, None if encoder.mask_name else each.shape[-1]][: each.ndim], each.dtype
            )
            for name, each in self._tokenize([0]).items()
        }

    def __len__(self) -> int:
        return len(self._split)

    @functools.cached_property
    def lengths(self) -> Rows | None:
        return self.count_tokens(np.arange(len(self))) if self._encoder.mask_name else None

    def count_tokens(self, rows: Rows) -> Rows:
        mask = self._encoder.mask_name or ""
        counts = []
        for batch in inference_batches(rows, TOKENIZER_BATCH, None):
            counts.append(_lengths(self._tokenize(batch)[mask]).numpy())
            self._tick()
        return np.concatenate(counts)

    def load(self, share: Share) -> Batch:
        tokens = {name: each.numpy() for name, each in self._tokenize(share.rows).items()}
        if self.lengths is None:
            return tokens
        # The whole batch decides the width, because dropout masks depend on it.
        width = padded_width(int(self.lengths[share.batch].max()))
        return {name: each[:, :width] for name, each in tokens.items()}

    def _tokenize(self, rows: Iterable[int]) -> Tensors:
        with tf.device("CPU:0"):
            segments = [tf.constant(self._split.read(name, rows)) for name in self._fields]
            return self._tokenizer(*segments)


def _lengths(mask: tf.Tensor) -> tf.Tensor:
    """Up to the last real token: a text that spells the padding token leaves a hole in the mask."""
    places = tf.range(1, tf.shape(mask, tf.int64)[1] + 1)
    return tf.reduce_max(tf.cast(mask, tf.int64) * places, axis=1)


class TextInputs(Inputs):
    kind = "text"
    encoder: TextEncoder

    def examine(self, train: Split, report: DataReport) -> dict[str, Any]:
        limit = self.encoder.max_length
        if limit and self.encoder.mask_name:
            sample = np.random.default_rng(0).permutation(len(train))[:TRUNCATION_SAMPLE]
            lengths = _TextFeed(train, self.encoder).count_tokens(sample)
            report.truncated_share = share = float(np.mean(lengths >= limit))
            if share >= 0.05:
                report.warnings.append(
                    f"{share:.0%} of the texts reach the limit of {limit} tokens and are cut "
                    "there. `max_length` sets it."
                )
        return {"image_size": None, "max_length": limit}

    def feed(self, split: Split, resolved: Resolved, scratch: Path, tick: Tick) -> Feed:
        return _TextFeed(split, self.encoder, tick)

    def encode(self, batch: Batch) -> tf.Tensor:
        return self.encoder(batch)

    def encode_raw(self, inputs: tf.Tensor) -> tf.Tensor:
        segments = tf.unstack(inputs, axis=1) if inputs.shape.rank == 2 else [inputs]
        tokens = self.encoder.tokenize(segments)
        if self.encoder.mask_name:
            width = tf.maximum(tf.reduce_max(_lengths(tokens[self.encoder.mask_name])), 1)
            tokens = {name: each[:, :width] for name, each in tokens.items()}
        return self.encoder(tokens)

    def keras_features(self) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        texts = keras.Input((), dtype="string", name="texts")
        return texts, self.encoder.keras_features(texts)

    def hard_samples(self, about: About) -> list[Any]:
        return [(text, text) if about.pairs else text for text in map(str.encode, HARD_TEXTS)]

    def preview(self, raw: bytes | tuple[bytes, bytes]) -> dict[str, Any]:
        segments = [raw] if isinstance(raw, bytes) else raw
        return {"texts": [each.decode()[:PREVIEW_CHARACTERS] for each in segments]}

    @staticmethod
    def from_instance(instance: Any, about: About) -> bytes | Sequence[bytes]:
        if not about.pairs:
            return _text(instance)
        if not isinstance(instance, list) or len(instance) != 2:
            raise ValueError("the model takes a list of two texts")
        return [_text(each) for each in instance]


def _text(instance: Any) -> bytes:
    if isinstance(instance, dict) and isinstance(instance.get("b64"), str):
        instance = base64.b64decode(instance["b64"]).decode()
    if not isinstance(instance, str):
        raise ValueError("the model takes texts")
    return instance.encode()
