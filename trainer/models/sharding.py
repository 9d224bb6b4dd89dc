"""Spread a large embedding over parameter servers, so that no one of them serves every lookup."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

MIN_SHARDED_BYTES = 256 * 1024


def is_large(table: NDArray[Any]) -> bool:
    return table.nbytes >= MIN_SHARDED_BYTES


def shard_rows(table: NDArray[Any], devices: Sequence[str]) -> list[tf.Variable]:
    """Blocks of rows, as `tf.nn.embedding_lookup` reads them. Call it in the strategy's scope.

    The strategy places each new variable on the next server, so each gets one block.
    """
    return [tf.Variable(block, name="shard") for block in np.array_split(table, len(devices))]
