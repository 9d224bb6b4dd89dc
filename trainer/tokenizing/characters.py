"""A batch of texts as flat arrays, with one entry for each character or token."""

from typing import NamedTuple, Self

import tensorflow as tf

_PLANE_ENDS = [plane * 0x10000 + code for plane in range(17) for code in (0xFFFE, 0xFFFF)]
_AWKWARD = [0, *range(0xFDD0, 0xFDF0), *_PLANE_ENDS]
_FIRST_STAND_IN = 0x10FF00
STAND_INS = {code: _FIRST_STAND_IN + place for place, code in enumerate(_AWKWARD)}
"""Private characters for strings to hold instead. TensorFlow's regular expressions stop at NUL,
and it writes a noncharacter as U+FFFD. XLM-R's vocabulary has noncharacters.
"""


def before(values: tf.Tensor, edge: int | bool) -> tf.Tensor:
    """Each entry's neighbour to the left."""
    return tf.concat([tf.constant([edge], values.dtype), values], 0)[:-1]


def after(values: tf.Tensor, edge: int | bool) -> tf.Tensor:
    return tf.concat([values, tf.constant([edge], values.dtype)], 0)[1:]


def places(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.where(mask)[:, 0], tf.int32)


def run_starts(numbers: tf.Tensor) -> tf.Tensor:
    return numbers != before(numbers, -1)


def run_numbers(starts: tf.Tensor) -> tf.Tensor:
    return tf.cumsum(tf.cast(starts, tf.int32)) - 1


def depths(starts: tf.Tensor) -> tf.Tensor:
    """Each entry's place in its run."""
    return tf.range(tf.size(starts)) - tf.gather(places(starts), run_numbers(starts))


def spread(counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For entries that each become `counts` others: every new entry's parent, and place in it."""
    firsts = tf.cumsum(counts, exclusive=True)
    every = tf.range(tf.reduce_sum(counts))
    parents = tf.searchsorted(firsts, every, side="right") - 1
    return parents, every - tf.gather(firsts, parents)


def marked(at: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return tf.scatter_nd(at[:, None], tf.ones_like(at), [count + 1])[:-1] > 0


def strings_of(codes: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    """One UTF-8 string for each run."""
    splits = tf.concat([places(starts), [tf.size(codes)]], 0)
    return tf.raw_ops.UnicodeEncode(
        input_values=_encodable(codes), input_splits=splits, output_encoding="UTF-8"
    )


def characters_at(
    codes: tf.Tensor, starts: tf.Tensor, runs: tf.Tensor, offsets: tf.Tensor
) -> tf.Tensor:
    """The characters that begin at these byte offsets into `strings_of(codes, starts)[runs]`."""
    first_bytes = tf.cumsum(_widths(_encodable(codes)), exclusive=True)
    run_bytes = tf.gather(first_bytes, tf.gather(places(starts), runs))
    return tf.searchsorted(first_bytes, run_bytes + tf.cast(offsets, tf.int32))


def utf8(codes: tf.Tensor, wanted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each byte's character, and its value. A character that is not `wanted` takes one entry."""
    widths = tf.where(wanted, _widths(codes), 1)
    parents, place = spread(widths)
    width = tf.gather(widths, parents)
    bits = tf.bitwise.right_shift(tf.gather(codes, parents), 6 * (width - 1 - place))
    lead = tf.gather([0, 0, 0xC0, 0xE0, 0xF0], width)
    return parents, tf.where(place == 0, lead + bits, 0x80 + bits % 64)


def _widths(codes: tf.Tensor) -> tf.Tensor:
    return tf.searchsorted([0, 0x80, 0x800, 0x10000], codes, side="right")


def _encodable(codes: tf.Tensor) -> tf.Tensor:
    place = tf.searchsorted(_AWKWARD, codes)
    return tf.where(tf.gather(_AWKWARD, place) == codes, _FIRST_STAND_IN + place, codes)


class Tokens(NamedTuple):
    ids: tf.Tensor
    starts: tf.Tensor
    """With `ends`, the characters of the text as it was sent that each token stands for."""
    ends: tf.Tensor
    sections: tf.Tensor

    def take(self, at: tf.Tensor) -> Self:
        return type(self)(*(tf.gather(each, at) for each in self))


class Characters(NamedTuple):
    codes: tf.Tensor
    origins: tf.Tensor
    """The place, in the text as it was sent, of the character that each comes from."""
    sections: tf.Tensor
    """Rising numbers, one for each text or for each stretch between added tokens."""
    words: tf.Tensor
    """Rising numbers. A word is a whole section until something cuts it."""

    @classmethod
    def of(cls, texts: tf.Tensor) -> Self:
        decoded = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8", Tsplits=tf.int32)
        rows, origins = spread(decoded.row_splits[1:] - decoded.row_splits[:-1])
        return cls(decoded.char_values, origins, rows, rows)

    @property
    def word_starts(self) -> tf.Tensor:
        return run_starts(self.words)

    def take(self, at: tf.Tensor) -> Self:
        return type(self)(*(tf.gather(each, at) for each in self))

    def keep(self, mask: tf.Tensor) -> Self:
        return self.take(places(mask))

    def cut_before(self, mask: tf.Tensor) -> Self:
        return self._replace(words=run_numbers(self.word_starts | mask))

    def rewrite(self, counts: tf.Tensor, firsts: tf.Tensor, source: tf.Tensor) -> Self:
        """Put `source[first : first + count]` in each character's place. -1 there means itself."""
        parents, place = spread(counts)
        grown, codes = self.take(parents), tf.gather(source, tf.gather(firsts, parents) + place)
        return grown._replace(codes=tf.where(codes < 0, grown.codes, codes))

    def prepend(self, where: tf.Tensor, text: str) -> Self:
        counts, source = tf.where(where, len(text) + 1, 1), [*map(ord, text), -1]
        return self.rewrite(counts, len(source) - counts, tf.constant(source))

    def tokens(self, ids: tf.Tensor, firsts: tf.Tensor, lasts: tf.Tensor) -> Tokens:
        starts, ends = tf.gather(self.origins, firsts), tf.gather(self.origins, lasts) + 1
        return Tokens(ids, starts, ends, tf.gather(self.sections, firsts))
