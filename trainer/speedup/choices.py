"""The architecture as a function of learnt scores.

A branch's units are sorted by importance and cut into slices, one for each step between its widths.
A slice is on only if those before it are, so every width shares one set of weights, as in
Single-Path NAS. Without its first slice, a branch is gone.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from hubtune.architecture import LatencyTable

_NO_LIMIT = 1e9


class Chosen(NamedTuple):
    """Each is 0 or 1 by slice, with a sigmoid's gradient."""

    on: tf.Tensor
    on_in_branch: tf.Tensor
    """Given that the branch is there."""
    milliseconds: tf.Tensor


class Slices:
    def __init__(self, table: LatencyTable) -> None:
        counts = [len(each.widths) - 1 for each in table.branches]
        owners = np.repeat(np.arange(len(counts)), counts)
        self.count = len(owners)
        self.starts: list[int] = np.cumsum([0, *counts[:-1]]).tolist()
        """Of each branch."""
        self._fixed = table.fixed_milliseconds
        costs = [np.diff(each.milliseconds) for each in table.branches]
        self._costs = np.concatenate(costs).astype(np.float32)
        self._not_later = np.tri(self.count, dtype=bool)
        self._needs = self._not_later & (owners[:, None] == owners)
        self._is_inner = ~np.isin(np.arange(self.count), self.starts)

    def choose(self, scores: tf.Tensor, allowed_milliseconds: tf.Tensor | float) -> Chosen:
        """The threshold is the lowest that fits, so the target holds whatever has been learnt."""
        plain = tf.stop_gradient(scores)
        standing = tf.reduce_min(tf.where(self._needs, plain, _NO_LIMIT), axis=1)
        is_ahead = tf.where(
            self._not_later, standing >= standing[:, None], standing > standing[:, None]
        )
        spent = self._fixed + tf.reduce_sum(tf.where(is_ahead, self._costs, 0), axis=1)
        is_on = spent <= allowed_milliseconds
        threshold = tf.reduce_min(tf.where(is_on, standing, tf.reduce_max(standing)))

        soft = tf.sigmoid(scores - threshold)
        on, slopes = tf.cast(is_on, tf.float32), soft - tf.stop_gradient(soft)
        # A score counts for a slice when all else that the slice needs is on.
        others_off = tf.reduce_sum(self._needs * (1 - on), axis=1, keepdims=True) - (1 - on)
        counts = tf.where(self._needs & (others_off == 0), slopes, 0)
        whole = on + tf.reduce_sum(counts, axis=1)
        inner = tf.where(self._is_inner, on, 1) + tf.reduce_sum(counts * self._is_inner, axis=1)
        return Chosen(whole, inner, self._fixed + tf.reduce_sum(whole * self._costs))
