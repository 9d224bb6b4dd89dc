"""Tokens such as [SEP], which are found whole before the rest of a text is cut up."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from .characters import Characters, Tokens, after, before, places, run_numbers, strings_of
from .normalizers import past_spaces, spaces
from .patterns import find, literal
from .pre_tokenizers import word_characters
from .tables import string_table


class AddedTokens:
    def __init__(self, by_spelling: Mapping[str, dict[str, Any]]) -> None:
        """The values are entries of `added_tokens` in tokenizer.json."""
        self._entries = list(by_spelling.values())
        self._expression = "|".join(map(literal, sorted(by_spelling, key=len, reverse=True)))
        self.table = string_table({each: number for number, each in enumerate(by_spelling)})

    def around(self, text: Characters, tokenize: Callable[[Characters], Tokens]) -> Tokens:
        """These tokens, with those that `tokenize` makes of the sections between them."""
        if not self._entries:
            return tokenize(text)
        span_starts, numbers = self._find(text)
        matched = numbers >= 0
        starts = text.word_starts | (span_starts & (matched | before(matched, False)))
        sections = run_numbers(starts)
        split = text._replace(sections=sections, words=sections)
        firsts, lasts = places(starts & matched), places(after(starts, True) & matched)
        added = split.tokens(self._field("id", tf.gather(numbers, firsts)), firsts, lasts)
        others = tokenize(split.keep(~matched & ~self._swallowed(text, numbers)))
        both = Tokens._make(tf.concat(pair, 0) for pair in zip(added, others, strict=True))
        both = both.take(tf.argsort(both.sections, stable=True))
        outer = tf.boolean_mask(text.sections, starts)
        return both._replace(sections=tf.gather(outer, both.sections))

    def _find(self, text: Characters) -> tuple[tf.Tensor, tf.Tensor]:
        """Where matches and gaps start, and for each character the number of its entry, or -1."""
        starts = find(text.codes, text.word_starts, self._expression).starts
        numbers = tf.cast(self.table.lookup(strings_of(text.codes, starts)), tf.int32)
        if any(entry["single_word"] for entry in self._entries):
            in_word = word_characters()(text.codes)
            left = before(in_word, False) & ~text.word_starts
            right = after(in_word & ~text.word_starts, False)
            touches = tf.boolean_mask(left, starts) | tf.boolean_mask(right, after(starts, True))
            numbers = tf.where(touches & (self._field("single_word", numbers) > 0), -1, numbers)
        return starts, tf.gather(numbers, run_numbers(starts))

    def _swallowed(self, text: Characters, numbers: tf.Tensor) -> tf.Tensor:
        """The spaces that tokens take with them."""
        is_space = spaces()(text.codes) & (numbers < 0)
        earlier, _ = past_spaces(
            is_space, tf.where(self._field("rstrip", numbers) > 0, text.words, -1)
        )
        _, later = past_spaces(
            is_space, tf.where(self._field("lstrip", numbers) > 0, text.words, -1)
        )
        return is_space & ((earlier == text.words) | (later == text.words))

    def _field(self, name: str, numbers: tf.Tensor) -> tf.Tensor:
        return tf.gather([0, *(int(entry[name]) for entry in self._entries)], numbers + 1)
