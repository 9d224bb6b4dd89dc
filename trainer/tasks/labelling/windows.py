"""Tokens laid out as a model's inputs, in graph operations. A long text takes several windows."""

import functools
import sys
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from ...data.spans import UNSPACED
from ...models.model import Tensors
from ...tokenizing.characters import before, spread
from ...tokenizing.tables import CharacterTable, table_of
from ...tokenizing.tokenizer import Tokenizer

OVERLAP = 128
"""Tokens that neighbouring windows share, or half a window if that is less."""
OTHER, SPACE, MARK, LETTER = range(4)


class Run(NamedTuple):
    """Tokens for any number of windows, in their order within each."""

    windows: tf.Tensor
    columns: Tensors
    """`token_ids` is among them."""


def framing_tokens(tokenizer: Tokenizer, segments: int) -> int:
    return sum(part.segment is None for part in tokenizer.layout(segments))


def packed(
    tokenizer: Tokenizer,
    segments: Sequence[Sequence[Run]],
    count: tf.Tensor,
    *,
    closed: bool = True,
) -> Tensors:
    """`count` rows, with [CLS] and the like put in. A column that a run lacks is 0 there.

    Unless `closed`, nothing follows the last segment.
    """
    layout, runs = tokenizer.layout(len(segments)), []
    while not closed and layout[-1].segment is None:
        layout.pop()
    for part in layout:
        around = Run(tf.range(count), {"token_ids": tf.fill([count], part.id)})
        for run in [around] if part.segment is None else segments[part.segment]:
            marks = {"segment_ids": part.type, "padding_mask": True}
            filled = {name: tf.fill(tf.shape(run.windows), each) for name, each in marks.items()}
            runs.append(Run(run.windows, run.columns | filled))
    windows = tf.concat([run.windows for run in runs], 0)
    order = tf.argsort(windows, stable=True)
    lengths = tf.math.bincount(windows, minlength=count)
    places = tf.stack(spread(lengths), axis=1)
    types = {name: each.dtype for run in runs for name, each in run.columns.items()}

    def rows(name: str) -> tf.Tensor:
        parts = [run.columns.get(name, tf.zeros_like(run.windows, types[name])) for run in runs]
        values = tf.gather(tf.concat(parts, 0), order)
        dense = tf.scatter_nd(places, values, [count, tf.reduce_max(lengths)])
        return tf.ensure_shape(dense, [None, None])

    return {name: rows(name) for name in types}


@functools.cache
def _kinds() -> CharacterTable:
    def kind(character: str) -> int:
        if character.isalnum():  # In a script without spaces, any character may start a word.
            return OTHER if UNSPACED.match(character) else LETTER
        if character.isspace():
            return SPACE
        return MARK if unicodedata.category(character)[0] == "M" else OTHER

    return table_of(kind)


def unspaced_edges() -> list[int]:
    """The code points at which those scripts begin and end, in turn."""
    every = "".join(map(chr, range(sys.maxunicode + 1)))
    return [edge for found in UNSPACED.finditer(every) for edge in found.span()]


class Texts:
    """A batch of texts, by Python's characters. They lie end to end, with a space after each."""

    def __init__(self, texts: tf.Tensor) -> None:
        spaced = texts + " "
        found = tf.raw_ops.UnicodeDecodeWithOffsets(
            input=spaced, input_encoding="UTF-8", Tsplits=tf.int32
        )
        self.firsts, self.kinds = found.row_splits[:-1], _kinds()(found.char_values)
        owners, _ = spread(found.row_splits[1:] - self.firsts)
        earlier = tf.gather(tf.cumsum(tf.strings.length(spaced), exclusive=True), owners)
        self._first_bytes = tf.cast(found.char_to_byte_starts, tf.int32) + earlier
        self._bytes = tf.io.decode_raw(tf.strings.reduce_join(spaced), tf.uint8)

    def slices(self, owners: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        """`texts[owner][start:end]`, for each."""
        first = tf.gather(self.firsts, owners)
        at = tf.ragged.range(*(tf.gather(self._first_bytes, first + x) for x in (starts, ends)))
        values = tf.cast(tf.gather(self._bytes, at.values), tf.int32)
        letters = tf.gather([bytes([each]) for each in range(256)], values)
        return tf.strings.unsorted_segment_join(letters, at.value_rowids(), tf.size(owners))

    def run_ends(self, kind: int, at: tf.Tensor) -> tf.Tensor:
        """The first place, from each of `at` on, that has another kind of character."""
        others = tf.cast(tf.where(self.kinds != kind)[:, 0], tf.int32)
        return tf.gather(tf.concat([others, [tf.size(self.kinds)]], 0), tf.searchsorted(others, at))

    def last_filled(self, at: tf.Tensor) -> tf.Tensor:
        """The last place before each of `at` that has no space, or -1."""
        filled = tf.cast(tf.where(self.kinds != SPACE)[:, 0], tf.int32)
        return tf.gather(tf.concat([[-1], filled], 0), tf.searchsorted(filled, at))


def tokens_of(tokenizer: Tokenizer, texts: tf.Tensor) -> Run:
    """With a window for each text. A token's `starts` and `ends` are as a reader would mark it:
    without spaces, and with the accents that a tokenizer may have dropped. Spaces have 0 and 0.
    """
    distinct, which = tf.unique(texts)  # A passage often comes with each of its questions.
    tokens, whole = tokenizer.whole(distinct), Texts(distinct)
    first = tf.gather(whole.firsts, tokens.sections)
    starts = whole.run_ends(SPACE, first + tokens.starts)
    ends = whole.run_ends(MARK, whole.last_filled(first + tokens.ends) + 1)
    is_filled = starts < first + tokens.ends

    kinds = tf.concat([[SPACE], whole.kinds, [SPACE]], 0)
    previous, own = tf.gather(kinds, starts), tf.gather(kinds, starts + 1)
    last_end = before(tf.where(is_filled, ends, -1), -1)
    is_joined = (starts == last_end) & (own == LETTER) & (previous >= MARK)
    # Several tokens may share a character, each with some of its bytes.
    goes_on = is_joined | (starts < last_end)
    columns = {
        "token_ids": tokens.ids,
        "starts": tf.where(is_filled, starts - first, 0),
        "ends": tf.where(is_filled, ends - first, 0),
        "opens_word": is_filled & ~goes_on,
    }
    counts = tf.math.bincount(tokens.sections, minlength=tf.size(distinct))
    owners, places = spread(tf.gather(counts, which))
    at = tf.gather(tf.gather(tf.cumsum(counts, exclusive=True), which), owners) + places
    return Run(owners, {name: tf.gather(each, at) for name, each in columns.items()})


def in_windows(tokens: Run, room: tf.Tensor) -> tuple[tf.Tensor, Run]:
    """Each window's text, and its tokens. `room` has an entry for each text.

    A token `is_central` in just one window: that in which it has the most on both sides.
    """
    counts = tf.math.bincount(tokens.windows, minlength=tf.size(room))
    overlap = tf.minimum(OVERLAP, room // 2)
    stride = room - overlap
    needed = 1 + (tf.maximum(counts - room, 0) + stride - 1) // stride
    owners, numbers = spread(needed)
    skipped = numbers * tf.gather(stride, owners)
    windows, places = spread(
        tf.minimum(tf.gather(room, owners), tf.gather(counts, owners) - skipped)
    )

    def of_text(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.gather(values, owners), windows)

    in_text = tf.gather(skipped, windows) + places
    nearest = (in_text - of_text(overlap) // 2) // of_text(stride)
    is_central = tf.clip_by_value(nearest, 0, of_text(needed) - 1) == tf.gather(numbers, windows)
    at = of_text(tf.cumsum(counts, exclusive=True)) + in_text
    columns = {name: tf.gather(each, at) for name, each in tokens.columns.items()}
    return owners, Run(windows, columns | {"is_central": is_central})


def repeated(ids: tf.RaggedTensor, owners: tf.Tensor, **marks: int) -> Run:
    """Each window gets its owner's row."""
    own = tf.gather(ids, owners)
    windows = tf.cast(own.value_rowids(), tf.int32)
    filled = {name: tf.fill(tf.shape(windows), each) for name, each in marks.items()}
    return Run(windows, {"token_ids": own.values} | filled)
