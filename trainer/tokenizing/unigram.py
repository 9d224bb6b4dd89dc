"""Unigram: the likeliest way to cut each word into pieces, by Viterbi's algorithm.

SentencePiece's own operation adds scores in float32, and so breaks ties in another way.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from .byte_pair import byte_ids
from .characters import Characters, Tokens, after, before, depths, marked, places, strings_of, utf8
from .patterns import Unsupported
from .tables import string_table

_UNKNOWN_PENALTY = 10.0


class Unigram:
    def __init__(self, spec: dict[str, Any]) -> None:
        if spec["unk_id"] is None:
            raise Unsupported("a Unigram model with no unknown token")
        ids = {piece: number for number, (piece, _) in enumerate(spec["vocab"])}
        self.table = string_table(ids)
        self._unknown: int = spec["unk_id"]
        self._longest = max(map(len, ids))
        self._scores = np.array([score for _, score in spec["vocab"]], np.float64)
        self._bytes = byte_ids(ids, self._unknown) if spec["byte_fallback"] else None

    def __call__(self, text: Characters) -> Tokens:
        starts = text.word_starts
        ids, scores = self._lattice(text.codes, depths(starts))
        word_firsts, word_lasts = places(starts), places(after(starts, True))
        choices = self._choose(scores, word_firsts, word_lasts)
        lengths = self._longest - choices
        lasts = places(_on_best_paths(lengths, word_firsts, word_lasts))
        firsts = lasts - tf.gather(lengths, lasts) + 1
        chosen = tf.gather(tf.gather(ids, choices, batch_dims=1), lasts)
        unknown = chosen == self._unknown
        if self._bytes:
            parents, values = utf8(tf.gather(text.codes, lasts), unknown & (firsts == lasts))
            spelt = tf.gather(unknown & (firsts == lasts), parents)
            as_bytes = tf.gather(self._bytes, tf.minimum(values, 255))
            chosen = tf.where(spelt, as_bytes, tf.gather(chosen, parents))
            return text.tokens(chosen, tf.gather(firsts, parents), tf.gather(lasts, parents))
        begins = ~(unknown & before(unknown, False)) | tf.gather(starts, firsts)
        return text.tokens(
            tf.boolean_mask(chosen, begins),
            tf.boolean_mask(firsts, begins),
            tf.boolean_mask(lasts, after(begins, True)),
        )

    def _lattice(self, codes: tf.Tensor, depth: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The pieces that end at each character, longest first, with their scores."""
        letters = tf.pad(strings_of(codes, depth >= 0), [[self._longest, 0]])
        pieces = [letters[self._longest :]]
        for back in range(1, self._longest):
            pieces.insert(0, letters[self._longest - back : -back] + pieces[0])
        ids = tf.cast(self.table.lookup(tf.stack(pieces, axis=1)), tf.int32)
        known = (ids >= 0) & (np.arange(self._longest)[::-1] <= depth[:, None])
        otherwise = np.full(self._longest, -np.inf)
        otherwise[-1] = self._scores.min() - _UNKNOWN_PENALTY
        scores = tf.where(known, tf.gather(self._scores, tf.maximum(ids, 0)), otherwise)
        return tf.where(known, ids, self._unknown), scores

    def _choose(self, scores: tf.Tensor, firsts: tf.Tensor, lasts: tf.Tensor) -> tf.Tensor:
        """For each character, the piece that ends the best path to it. The longer wins a tie."""

        def step(at: tf.Tensor, lasts: tf.Tensor, recent: tf.Tensor, choices: tf.Tensor) -> Any:
            totals = recent + tf.gather(scores, at)
            best = tf.argmax(totals, axis=1, output_type=tf.int32)
            recent = tf.concat([recent[:, 1:], tf.reduce_max(totals, axis=1, keepdims=True)], 1)
            going = (tf.boolean_mask(each, at < lasts) for each in (at + 1, lasts, recent))
            return *going, tf.tensor_scatter_nd_update(choices, at[:, None], best)

        vector, matrix = tf.TensorShape([None]), tf.TensorShape([None, None])
        recent = tf.zeros([tf.size(firsts), self._longest], tf.float64)
        return tf.while_loop(
            lambda at, *_: tf.size(at) > 0,
            step,
            (firsts, lasts, recent, tf.zeros(tf.shape(scores)[:1], tf.int32)),
            shape_invariants=(vector, vector, matrix, vector),
        )[-1]


def _on_best_paths(lengths: tf.Tensor, firsts: tf.Tensor, lasts: tf.Tensor) -> tf.Tensor:
    """Marks the ends of the chosen pieces, walking back from the end of each word."""

    def step(at: tf.Tensor, firsts: tf.Tensor, ends: tf.Tensor) -> Any:
        earlier = at - tf.gather(lengths, at)
        going = (tf.boolean_mask(each, earlier >= firsts) for each in (earlier, firsts))
        return *going, tf.concat([ends, at], 0)

    ends = tf.while_loop(
        lambda at, *_: tf.size(at) > 0,
        step,
        (lasts, firsts, lasts[:0]),
        shape_invariants=(tf.TensorShape([None]),) * 3,
    )[-1]
    return marked(ends, tf.size(lengths))
