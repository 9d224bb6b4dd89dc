"""A tokenizer's regular expressions, which are written for Oniguruma, run on TensorFlow's RE2.

Characters that an expression cannot tell apart form a class. The text and the expression are both
rewritten with one letter for each class, so RE2's own idea of a letter or a space plays no part.
"""

import functools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_text
import tokenizers
from numpy.typing import NDArray

from .characters import STAND_INS, Characters, after, characters_at, marked, run_numbers, strings_of
from .tables import CharacterTable, every_character

_FIRST_LETTER = 0x100
_SPACES_BUT_THE_LAST = r"\s+(?!\S)"
"""The one lookahead in use. RE2 has none, so a space before other text gets letters of its own."""
_PART = re.compile(
    rf"(?P<spaces>{re.escape(_SPACES_BUT_THE_LAST)})"
    r"|(?P<open>\((?:\?i?:|(?!\?)))"
    r"|(?P<operator>[|)]|(?:[*+?]|\{\d+(?:,\d*)?\})(?![+*{]))"
    r"|(?P<atom>\[(?:\\.|[^\]\\[])+\]|\\[pPx]\{\w+\}|\\u\w{4}|\\x\w{2}|\\[sSdDwWrntfv\W]"
    r"|[^\\[(^$*+?])",
    re.DOTALL,
)


class Unsupported(ValueError):
    """Names a part of a tokenizer that has no graph operations."""


class Spans(NamedTuple):
    """Matches and the gaps between them, as marks on characters."""

    starts: tf.Tensor
    matched: tf.Tensor


Finder = Callable[[Characters], Spans]


def find(codes: tf.Tensor, word_starts: tf.Tensor, expression: str) -> Spans:
    """The matches of an RE2 expression within each word."""
    words = strings_of(codes, word_starts)
    spans, offsets, _ = tensorflow_text.regex_split_with_offsets(words, expression, expression)
    firsts = characters_at(codes, word_starts, offsets.value_rowids(), offsets.values)
    starts = marked(firsts, tf.size(codes))
    matched = tf.strings.regex_full_match(spans.values, expression)
    return Spans(starts, tf.gather(matched, run_numbers(starts)))


def literal(text: str) -> str:
    return "".join(f"\\x{{{ord(each):x}}}" for each in text.translate(STAND_INS))


def finder(pattern: Mapping[str, str]) -> Finder:
    """For the `pattern` of a part of tokenizer.json."""
    if "Regex" in pattern:
        return _regex_finder(pattern["Regex"])
    return lambda text: find(text.codes, text.word_starts, literal(pattern["String"]))


@functools.cache
def _regex_finder(expression: str) -> Finder:
    parts = _parse(expression)
    atoms = sorted({r"\s", *(text for kind, text in parts if kind == "atom")})
    members = np.stack([*map(_members, atoms)], axis=1)
    signatures = np.packbits(members, axis=1)
    rows = signatures.view(f"V{signatures.shape[1]}").ravel()
    _, examples, class_numbers = np.unique(rows, return_index=True, return_inverse=True)
    classes, is_space = CharacterTable(class_numbers), CharacterTable(_members(r"\s"))

    def letters(atom: str, *twins: int) -> str:
        numbers = np.flatnonzero(members[examples, atoms.index(atom)]).tolist()
        chosen = (chr(_FIRST_LETTER + 2 * number + twin) for number in numbers for twin in twins)
        return f"[\\x01{''.join(chosen)}]"  # No text has the first; RE2 refuses an empty set.

    def rewritten(kind: str, text: str) -> str:
        if kind == "spaces":
            return letters(r"\s", 0) + "+"
        return letters(text, 0, 1) if kind == "atom" else text

    translated = "".join(rewritten(*part) for part in parts)
    if re.fullmatch(translated, ""):
        raise Unsupported(f"the pattern {expression!r}, which matches an empty text")

    def spans(text: Characters) -> Spans:
        space, starts = is_space(text.codes), text.word_starts
        before_text = space & ~after(space | starts, True)
        codes = _FIRST_LETTER + 2 * classes(text.codes) + tf.cast(before_text, tf.int32)
        return find(codes, starts, translated)

    return spans


def _parse(expression: str) -> list[tuple[str, str]]:
    """An atom matches one character, and carries its group's case with it."""
    parts, ignores_case, at = [], [False], 0
    while at < len(expression):
        if not (part := _PART.match(expression, at)):
            raise Unsupported(f"the pattern {expression!r}")
        kind, text, at = part.lastgroup or "", part.group(), part.end()
        if kind == "open":
            ignores_case.append(ignores_case[-1] or "i" in text)
            text = "(?:"
        elif text == ")":
            ignores_case.pop()
        elif kind == "atom" and ignores_case[-1]:
            text = f"(?i:{text})"
        parts.append((kind, text))
    return parts


@functools.cache
def _members(atom: str) -> NDArray[np.bool_]:
    remove = tokenizers.normalizers.Replace(tokenizers.Regex(atom), "")
    others = set(remove.normalize_str(every_character()))
    return np.array([each not in others for each in every_character()])
