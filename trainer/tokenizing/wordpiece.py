"""WordPiece: the longest known start of a word, and so on through the rest of it."""

from typing import Any

import tensorflow as tf
import tensorflow_text

from .characters import Characters, Tokens, characters_at, run_numbers, strings_of
from .tables import string_table

_UNSPELLABLE = 0x10FFFD


class WordPiece:
    def __init__(self, spec: dict[str, Any]) -> None:
        self.table = string_table(spec["vocab"])
        self._longest_word: int = spec["max_input_chars_per_word"]
        self._pieces = tensorflow_text.WordpieceTokenizer(
            self.table,
            suffix_indicator=spec["continuing_subword_prefix"],
            max_bytes_per_word=4 * self._longest_word,
            max_chars_per_token=max(map(len, spec["vocab"])),
            unknown_token=spec["unk_token"],
        )

    def __call__(self, text: Characters) -> Tokens:
        starts = text.word_starts
        words = run_numbers(starts)
        # The limit is in characters, and the operation's is in bytes.
        too_long = tf.math.segment_sum(tf.ones_like(words), words) > self._longest_word
        codes = tf.where(tf.gather(too_long, words), _UNSPELLABLE, text.codes)
        ids, offsets, _ = self._pieces.tokenize_with_offsets(strings_of(codes, starts))
        firsts = characters_at(codes, starts, offsets.value_rowids(), offsets.values)
        lasts = tf.concat([firsts, [tf.size(codes)]], 0)[1:] - 1
        return text.tokens(tf.cast(ids.values, tf.int32), firsts, lasts)
