"""SentencePiece's compiled normalization rules, applied as the `tokenizers` library applies them.

A grapheme cluster of under six bytes is replaced whole, by the rule for its shortest prefix that
has one. In any other cluster, each character is looked up alone.
"""

import base64
import functools
from collections.abc import Iterator

import numpy as np
import regex
import tensorflow as tf

from .characters import Characters, after, before, depths, places, run_numbers, utf8
from .tables import CharacterTable, NumberTable, Replacements, every_character

_LONGEST_CLUSTER_BYTES = 5
_LONGEST_CLUSTER = 3
_CODE_SPACE = 2**21 - 1


class Charsmap:
    def __init__(self, encoded: str) -> None:
        self._made = Replacements()
        self._nothing = self._made.number("")
        rules = _short_rules(base64.b64decode(encoded)) if encoded else ()
        self._rules = NumberTable({_key(old): self._made.number(new) for old, new in rules})

    def __call__(self, text: Characters) -> Characters:
        starts = text.word_starts | _cluster_starts(text.codes)
        clusters, firsts = run_numbers(starts), places(starts)
        byte_clusters = tf.gather(clusters, utf8(text.codes, True)[0])
        is_short = tf.math.segment_sum(tf.ones_like(byte_clusters), byte_clusters) < 6

        digits = tf.cast(text.codes, tf.int64) + 1
        whole, key = tf.fill(tf.shape(firsts), -1), tf.zeros(tf.shape(firsts), tf.int64)
        following, inside = digits, tf.ones_like(starts)
        for _ in range(_LONGEST_CLUSTER):
            key = key * _CODE_SPACE + tf.gather(following, firsts)
            open_ = is_short & tf.gather(inside, firsts) & (whole < 0)
            whole = tf.where(open_, self._rules(key), whole)
            following, inside = after(following, 0), after(inside & ~starts, False)

        rule = tf.gather(whole, clusters)
        in_cluster = tf.where(depths(starts) == 0, rule, self._nothing)
        return self._made.apply(
            text, tf.where(rule < 0, tf.maximum(self._rules(digits), 0), in_cluster)
        )


def _key(text: str) -> int:
    return functools.reduce(lambda key, each: key * _CODE_SPACE + ord(each) + 1, text, 0)


def _short_rules(compiled: bytes) -> Iterator[tuple[str, str]]:
    """Walk the trie, which is in the format of the darts-clone library, a byte at a time."""
    size = int.from_bytes(compiled[:4], "little")
    units = np.frombuffer(compiled, "<u4", size // 4, offset=4).astype(np.int64)
    texts = compiled[4 + size :]
    offsets = (units >> 10) << ((units & 0x200) >> 6)
    labels, keys, bases = np.arange(1, 256), [b""], offsets[:1]
    for _ in range(_LONGEST_CLUSTER_BYTES):
        children = np.minimum(bases[:, None] ^ labels, len(units) - 1)
        parents, chosen = np.nonzero((units[children] & 0x800000FF) == labels)
        nodes = children[parents, chosen]
        keys = [keys[at] + bytes([label]) for at, label in zip(parents, chosen + 1, strict=True)]
        bases = nodes ^ offsets[nodes]
        for leaf in np.flatnonzero(units[nodes] & 0x100):
            start = int(units[bases[leaf]] & 0x7FFFFFFF)
            if len(old := keys[leaf].decode()) <= _LONGEST_CLUSTER:
                yield old, texts[start : texts.index(0, start)].decode()


def _cluster_starts(codes: tf.Tensor) -> tf.Tensor:
    """Unicode's other rules, for Hangul, emoji and conjuncts, only make clusters that are long."""
    extends = _with_break("Extend", "ZWJ", "SpacingMark")(codes)
    control, prepends = _with_break("Control", "CR", "LF")(codes), _with_break("Prepend")(codes)
    joined = (extends | before(prepends, False)) & ~control & ~before(control, True)
    return ~(joined | ((codes == ord("\n")) & (before(codes, 0) == ord("\r"))))


@functools.cache
def _with_break(*values: str) -> CharacterTable:
    any_of = "".join(rf"\p{{Grapheme_Cluster_Break={each}}}" for each in values)
    found = np.zeros(len(every_character()), bool)
    found[[each.start() for each in regex.finditer(f"[{any_of}]", every_character())]] = True
    return CharacterTable(found)
