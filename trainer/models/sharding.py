"""Spread a large embedding over parameter servers, so that no one of them serves every lookup."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from ..patches import replace_call
from ..weights import Weight

MIN_SHARDED_BYTES = 256 * 1024


def is_large(table: NDArray[Any]) -> bool:
    return table.nbytes >= MIN_SHARDED_BYTES


def shard_rows(table: NDArray[Any], devices: Sequence[str]) -> list[tf.Variable]:
    """Blocks of rows, as `tf.nn.embedding_lookup` reads them. Call it in the strategy's scope.

    The strategy places each new variable on the next server, so each gets one block.
    """
    return [tf.Variable(block, name="shard") for block in np.array_split(table, len(devices))]


def shard_embeddings(
    layers: Iterable[keras.Layer], weights: Sequence[Weight], devices: Sequence[str]
) -> list[Weight]:
    """The weights, with those of the large Keras embeddings in blocks. Call it in the scope."""
    sharded = {}
    for layer in layers if len(devices) > 1 else ():
        if isinstance(layer, keras.layers.Embedding) and is_large(layer.embeddings.numpy()):
            shards = sharded[id(layer.embeddings.value)] = shard_rows(
                layer.embeddings.numpy(), devices
            )
            replace_call(layer, partial(_look_up, shards, layer.compute_dtype))
    return [Weight(each.name, sharded.get(id(each.parts[0]), each.parts)) for each in weights]


def _look_up(shards: list[tf.Variable], dtype: str, ids: tf.Tensor, **_: Any) -> tf.Tensor:
    return tf.cast(tf.nn.embedding_lookup(shards, ids), dtype)
