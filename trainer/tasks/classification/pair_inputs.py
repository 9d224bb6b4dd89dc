"""Pairs on a sentence-embedding model: each text is embedded by itself, as it was trained to be."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hubtune.reports import Resolved

from ...caches import Caches
from ...channel import Tick
from ...data.examples import Split
from ...data.labelled.truths import values_of
from ...exports.export import Portable, raw_inputs
from ...models.model import Model, TextEncoder
from ...training.batches import Rows, Share, inference_batches
from ...training.protocols import Batch, Feed
from .number_scores import correlation
from .text_inputs import TextInputs

_FIELDS = ("input", "input_pair")
_PAIRS_TRIED = 128
_PAIRS_AT_ONCE = 16
CLEAR_CORRELATION = 0.5


class _PairFeed:
    def __init__(self, feeds: dict[str, Feed]) -> None:
        self._feeds = feeds
        first, second = (each.lengths for each in feeds.values())
        self.lengths = None if first is None or second is None else np.maximum(first, second)
        self.signature = {
            f"{field}__{name}": spec
            for field, feed in feeds.items()
            for name, spec in feed.signature.items()
        }

    def __len__(self) -> int:
        return len(self._feeds["input"])

    def load(self, share: Share) -> Batch:
        return {
            f"{field}__{name}": value
            for field, feed in self._feeds.items()
            for name, value in feed.load(share).items()
        }


class CosineInputs(TextInputs):
    """The one feature is the cosine of the two vectors."""

    def __init__(self, encoder: Model) -> None:
        super().__init__(encoder)
        self._sides = {field: TextInputs(encoder, field) for field in _FIELDS}

    def lengths(self, split: Split, rows: Rows) -> Rows:
        return np.concatenate([one.lengths(split, rows) for one in self._sides.values()])

    def feed(self, split: Split, resolved: Resolved, caches: Caches, tick: Tick) -> Feed:
        sides = self._sides.items()
        return _PairFeed({field: one.feed(split, resolved, caches, tick) for field, one in sides})

    def encode(self, batch: Batch) -> tf.Tensor:
        sides: dict[str, Batch] = {field: {} for field in _FIELDS}
        for key, value in batch.items():
            field, _, name = key.partition("__")
            sides[field][name] = value
        return self._features(*(_unit(self.encoder(each)) for each in sides.values()))

    def encode_raw(self, inputs: tf.Tensor) -> tf.Tensor:
        return self._of_neighbours(super().encode_raw(tf.reshape(inputs, [-1])))

    def portable(self, samples: list[Any]) -> Portable:
        texts = super().portable(samples)
        return texts._replace(
            network=lambda x: {"features": self._of_neighbours(texts.network(x)["features"])},
            about=texts.about | {"embeds_apart": True},
        )

    def _of_neighbours(self, vectors: tf.Tensor) -> tf.Tensor:
        return self._features(_unit(vectors[::2]), _unit(vectors[1::2]))

    def _features(self, one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(one * other, axis=1, keepdims=True)


class CosineAndVectorInputs(CosineInputs):
    """For a number that is no similarity, and so depends on what each text says."""

    def _features(self, one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        return tf.concat([super()._features(one, other), one, other, tf.abs(one - other)], axis=1)


PAIRINGS = {"cosine": CosineInputs, "cosine+vectors": CosineAndVectorInputs}


def _unit(vectors: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(vectors, axis=1)


def pairing_for(model: Model, folder: Path, train: Split, width: int) -> tuple[str | None, int]:
    """With the number of features. None for a plain encoder, which reads a pair as one text."""
    assert isinstance(model, TextEncoder)
    takes_strings = type(model).tokenize is TextEncoder.tokenize
    if not (takes_strings or (folder / "1_Pooling").is_dir()):
        return None, width
    rows = np.arange(min(len(train), _PAIRS_TRIED))  # A split is stored in random order.
    embed = tf.function(
        CosineInputs(model).encode_raw,
        input_signature=[tf.TensorSpec([None, 2], tf.string)],
        autograph=False,
    )
    batches = inference_batches(rows, _PAIRS_AT_ONCE, None)
    cosines = np.concatenate([embed(tf.constant(raw_inputs(train, each))) for each in batches])
    if abs(correlation(cosines[:, 0], values_of(train)[rows])) >= CLEAR_CORRELATION:
        return "cosine", 1
    return "cosine+vectors", 1 + 3 * width
