"""Words with a tag each, in any of the usual schemes, as a text with entities."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hubtune.tables.cells import WrongShape, text_of
from hubtune.tables.literals import structured
from hubtune.tables.table import Cell

from ..spans import UNSPACED, Span

OUTSIDE = "O"
_PREFIXED = re.compile(r"(?i:([BIESLUM])[-_](.+))|([BIE])|(.+)[-_]([BIESLU])", re.DOTALL)
_PREFIXES = {"L": "E", "U": "S", "M": "I"}
_UNTYPED = "entity"


class Entity(NamedTuple):
    start: int
    end: int
    label: str


def is_tag(text: str) -> bool:
    """Plainly one, and not only a name."""
    return text == OUTSIDE or _PREFIXED.fullmatch(text) is not None


def parts_of(tag: str) -> tuple[str, str]:
    """One of O, B, I, E and S, and the type. A bare type is inside an entity."""
    if tag in (OUTSIDE, "o", "0"):
        return OUTSIDE, ""
    if not (found := _PREFIXED.fullmatch(tag)):
        return "I", tag
    prefix = (found[1] or found[3] or found[5]).upper()
    return _PREFIXES.get(prefix, prefix), found[2] or found[4] or _UNTYPED


def items_of(cell: Cell) -> list[str]:
    """A list, or a text with spaces between the items."""
    items = structured(cell)
    if not isinstance(items, list):
        return text_of(cell).split()
    return [text_of(each).strip() for each in items]


def spelt_out(words: Sequence[str]) -> tuple[str, list[Span]]:
    """With a space between words, except in scripts that have none."""
    parts, spans, length, last = [], [], 0, ""
    for word in words:
        gap = " " * bool(last and word and not UNSPACED.fullmatch(last + word[0]))
        parts.append(gap + word)
        spans.append((length + len(gap), length := length + len(parts[-1])))
        last = word[-1:] or last
    return "".join(parts), spans


def entities_of(tags: Sequence[str], words: Sequence[Span], *, one_word_each: bool) -> list[Entity]:
    """As CoNLL's scorer reads them, which serves BIO, IOB1, BIOES and BILOU alike."""
    if len(tags) != len(words):
        raise WrongShape(f"are {len(tags):,}, for {len(words):,} words")
    if not all(tags):
        raise WrongShape("have an empty one")
    entities: list[Entity] = []
    is_open = False
    for tag, (start, end) in zip(tags, words, strict=True):
        prefix, label = ("S", tag) if one_word_each else parts_of(tag)
        if start == end:  # An empty word may still end an entity.
            is_open &= prefix in "IE"
            continue
        if is_open and prefix in "IE" and label == entities[-1].label:
            entities[-1] = entities[-1]._replace(end=end)
        elif prefix != OUTSIDE:
            entities.append(Entity(start, end, label))
        is_open = prefix in "BI"
    return entities
