"""Lookup tables. Those about characters are filled by asking the `tokenizers` library about each.

Python, ICU and RE2 each follow another version of Unicode than that library does.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from .characters import STAND_INS, Characters

# In the planes that are unassigned or private, one character stands for all up to the next.
_CODES = np.concatenate(
    [
        np.arange(0xD800),
        np.arange(0xE000, 0x34001),
        np.arange(0xE0000, 0xE0200),
        [0xF0000, 0xFFFFE, 0x100000, 0x10FFFE],
    ]
)


@functools.cache
def every_character() -> str:
    return "".join(map(chr, _CODES.tolist()))


class CharacterTable:
    """A number or a truth value for any character."""

    def __init__(self, values: ArrayLike) -> None:
        """One for each of `every_character()`."""
        values = np.asarray(values)
        changes = np.concatenate([[True], values[1:] != values[:-1]])
        self._firsts = _CODES[changes].astype(np.int32)
        self._values = values[changes].astype(bool if values.dtype == bool else np.int32)

    def __call__(self, codes: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._values, tf.searchsorted(self._firsts, codes, side="right") - 1)


def table_of(function: Callable[[str], int]) -> CharacterTable:
    return CharacterTable([*map(function, every_character())])


class Replacements:
    """Numbered sequences of characters. Number 0 leaves a character as it is."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, ...], int] = {(-1,): 0}

    def number(self, text: str, itself: str = "") -> int:
        codes = tuple(-1 if each == itself else ord(each) for each in text)
        return self._numbers.setdefault(codes, len(self._numbers))

    def apply(self, text: Characters, numbers: tf.Tensor) -> Characters:
        counts = np.array([*map(len, self._numbers)], np.int32)
        firsts = (np.cumsum(counts) - counts).astype(np.int32)
        source = np.fromiter(itertools.chain.from_iterable(self._numbers), np.int32)
        return text.rewrite(tf.gather(counts, numbers), tf.gather(firsts, numbers), source)


def character_map(function: Callable[[str], str]) -> Callable[[Characters], Characters]:
    """For a function that treats each character alike, whatever its neighbours."""
    made = Replacements()
    numbers = table_of(lambda each: 0 if (to := function(each)) == each else made.number(to, each))
    return lambda text: made.apply(text, numbers(text.codes))


class NumberTable:
    """From integers to integers, or to -1."""

    def __init__(self, entries: Mapping[int, int]) -> None:
        keys = sorted(entries)
        self._keys = np.array([*keys, np.iinfo(np.int64).max], np.int64)
        self._values = np.array([*map(entries.get, keys), -1], np.int32)

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        keys, known = tf.cast(keys, tf.int64), tf.constant(self._keys)
        at = tf.searchsorted(known, keys)
        return tf.where(tf.gather(known, at) == keys, tf.gather(self._values, at), -1)


def string_table(ids: Mapping[str, int]) -> Any:
    """From strings to int64, or to -1. An export must track it."""
    # A table cannot be empty, and no UTF-8 text is the last key.
    keys = [*(each.translate(STAND_INS).encode() for each in ids), b"\xff"]
    with tf.init_scope(), tf.device("CPU:0"):
        values = tf.constant([*ids.values(), -1], tf.int64)
        entries = tf.lookup.KeyValueTensorInitializer(tf.constant(keys, tf.string), values)
        return tf.lookup.StaticHashTable(entries, -1)
