"""Byte-pair encoding: neighbours in a word are merged, in the order in which that was learnt."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .characters import (
    Characters,
    Tokens,
    after,
    before,
    depths,
    places,
    run_numbers,
    run_starts,
    strings_of,
    utf8,
)
from .patterns import Unsupported
from .tables import NumberTable, string_table


class _Symbols(NamedTuple):
    ids: tf.Tensor
    firsts: tf.Tensor
    lasts: tf.Tensor
    words: tf.Tensor

    def joined(self, starts: tf.Tensor, ids: tf.Tensor) -> "_Symbols":
        """One symbol for each run, with the id at the run's start."""
        first, last = places(starts), places(after(starts, True))
        kept = (tf.gather(each, first) for each in (ids, self.firsts, self.words))
        ids, firsts, words = kept
        return _Symbols(ids, firsts, tf.gather(self.lasts, last), words)


def byte_ids(vocabulary: dict[str, int], otherwise: int) -> list[int]:
    return [vocabulary.get(f"<0x{value:02X}>", otherwise) for value in range(256)]


class BytePair:
    def __init__(self, spec: dict[str, Any]) -> None:
        if spec["continuing_subword_prefix"] or spec["end_of_word_suffix"]:
            raise Unsupported("byte-pair encoding that marks the starts or ends of words")
        ids: dict[str, int] = spec["vocab"]
        self.table = string_table(ids if spec["ignore_merges"] else {})
        self._takes_whole_words: bool = spec["ignore_merges"]
        self._letters = NumberTable({ord(each): ids[each] for each in ids if len(each) == 1})
        self._unknown = ids.get(spec["unk_token"], -1)
        self._fuses_unknown: bool = spec["fuse_unk"]
        self._bytes = byte_ids(ids, self._unknown) if spec["byte_fallback"] else None

        self._size = max(ids.values()) + 1
        merges = [(ids[left], ids[right], ids[left + right]) for left, right in spec["merges"]]
        lefts, rights, results = np.array(merges, np.int64).reshape(-1, 3).T
        ranks = np.arange(len(merges))
        self._ranks = NumberTable(
            dict(zip((lefts * self._size + rights).tolist(), ranks.tolist(), strict=True))
        )
        edges = {(ids.get(left[-1], 0), ids.get(right[0], 0)) for left, right in spec["merges"]}
        self._joinable = NumberTable({left * self._size + right: 0 for left, right in edges})
        first_use = np.full(self._size, len(merges))
        np.minimum.at(first_use, np.concatenate([lefts, rights]), np.tile(ranks, 2))
        # Each has one more entry, for the rank of a pair that has no merge.
        self._results = np.append(results, -1).astype(np.int32)
        self._all_at_once = np.append(first_use[results] > ranks, False)
        """What such a merge makes cannot outrank the same merge further on in the word."""

    def __call__(self, text: Characters) -> Tokens:
        symbols = self._in_parts(self._spell(text))
        vector = tf.TensorShape([None])
        _, symbols = tf.while_loop(
            lambda merged, _: merged,
            lambda _, symbols: self._merge(symbols),
            (tf.constant(True), symbols),
            shape_invariants=(tf.TensorShape([]), _Symbols(*[vector] * 4)),
        )
        return text.tokens(symbols.ids, symbols.firsts, symbols.lasts)

    def _spell(self, text: Characters) -> _Symbols:
        ids, at = self._letters(text.codes), tf.range(tf.size(text.codes))
        if self._bytes:
            at, values = utf8(text.codes, ids < 0)
            ids = tf.gather(ids, at)
            ids = tf.where(ids < 0, tf.gather(self._bytes, tf.minimum(values, 255)), ids)
        symbols = _Symbols(ids, at, at, tf.gather(run_numbers(text.word_starts), at))
        starts = run_starts(symbols.words)
        follows = (ids < 0) & before(ids < 0, False) & self._fuses_unknown
        ids = tf.where(ids < 0, self._unknown, ids)
        if self._takes_whole_words:
            known = self.table.lookup(strings_of(text.codes, text.word_starts))
            whole = tf.gather(tf.cast(known, tf.int32), symbols.words)
            follows, ids = follows | (whole >= 0), tf.where(whole >= 0, whole, ids)
        symbols = symbols.joined(starts | ~follows, ids)
        # A vocabulary with no unknown token drops what it lacks.
        return _Symbols._make(tf.boolean_mask(each, symbols.ids >= 0) for each in symbols)

    def _in_parts(self, symbols: _Symbols) -> _Symbols:
        """Cut where no merge can reach across. For Llama 2, a whole text is one word."""
        ids = tf.cast(symbols.ids, tf.int64)
        pairs = before(ids, 0) * self._size + ids
        apart = (self._joinable(pairs) < 0) & (self._ranks(pairs) < 0)
        return symbols._replace(words=run_numbers(run_starts(symbols.words) | apart))

    def _merge(self, symbols: _Symbols) -> tuple[tf.Tensor, _Symbols]:
        """Apply each word's best merge, and say whether any word had one."""
        ids, words, none = tf.cast(symbols.ids, tf.int64), symbols.words, len(self._results) - 1
        ranks = self._ranks(ids * self._size + after(ids, 0))
        ranks = tf.where((ranks >= 0) & (words == after(words, -1)), ranks, none)
        is_best = (ranks == tf.gather(tf.math.segment_min(ranks, words), words)) & (ranks < none)
        # In "aaa", the second pair overlaps the first.
        apart = depths(~(is_best & before(is_best, False))) % 2 == 0
        at = tf.where(is_best, tf.range(tf.size(ids)), tf.size(ids))
        is_leftmost = at == tf.gather(tf.math.segment_min(at, words), words)
        merges = is_best & apart & (is_leftmost | tf.gather(self._all_at_once, ranks))
        merged = tf.where(merges, tf.gather(self._results, ranks), symbols.ids)
        return tf.reduce_any(merges), symbols.joined(~before(merges, False), merged)
