"""Entities as character spans, as doccano, spaCy, Prodigy and Label Studio export them."""

from itertools import accumulate
from typing import Any, NamedTuple

from hubtune.tables.cells import WrongShape, text_of
from hubtune.tables.literals import structured
from hubtune.tables.table import Cell, is_blank
from hubtune.wording import quoted

from ..records import whole_number
from ..spans import is_whole_words, locate, trimmed
from .tags import Entity


class Mark(NamedTuple):
    entity: Entity
    text: str = ""
    """What it covers, where the file says."""


def has_results(cell: Cell) -> bool:
    """It is Label Studio's list, with an entry for each person who labelled the text."""
    return isinstance(cell, list) and all(
        isinstance(each, dict) and isinstance(each.get("result"), list) for each in cell
    )


def marks_of(cell: Cell) -> list[Mark] | None:
    """None for a text of Label Studio's that nobody has finished labelling."""
    value: Any = structured(cell)
    if isinstance(value, dict):
        value = value.get("entities", [value])
    if is_blank(value):
        return []
    if not isinstance(value, list):
        raise WrongShape(f"are not a list of spans: {quoted(value)}")
    if has_results(value):
        if not (done := [each for each in value if each.get("was_cancelled") != "true"]):
            return None
        # Beside spans there may be choices, relations and notes.
        results = [each for each in done[-1]["result"] if isinstance(each, dict)]
        value = [each.get("value") for each in results if each.get("type", "labels") == "labels"]
    return [*map(_mark, value)]


def _mark(span: Any) -> Mark:
    match span:
        case [start, end, label] | [start, end, label, _]:
            text = ""
        case {"start": start, "end": end} | {"start_offset": start, "end_offset": end}:
            named = (
                span[key] for key in ("label", "labels", "type", "entity", "tag") if key in span
            )
            label, text = next(named, ""), span.get("text", "")
        case _:
            start = end = label = text = ""
    first, after = whole_number(start), whole_number(end)
    label = label[0] if isinstance(label, list) and len(label) == 1 else label
    if first is None or after is None or not isinstance(label, str) or not label.strip():
        raise WrongShape(f"have {quoted(span)}, which is not a start, an end and one label")
    return Mark(Entity(first, after, label.strip()), text_of(text))


def holds_marks(cells: list[Cell]) -> bool:
    filled = 0
    for cell in cells[:200]:
        try:
            filled += bool(marks_of(cell))
        except WrongShape:
            filled -= 1
    return filled > 0


def placed(marks: list[Mark], text: str) -> tuple[list[Entity], int]:
    """The entities without spaces at their ends, and how many had offsets that needed mending."""
    entities, mended = [], 0
    for mark, (start, end, label) in zip(marks, _in_characters(marks, text), strict=True):
        span = (start, end) if 0 <= start < end <= len(text) else None
        # Label Studio writes a line break in a span's text as \n.
        said = mark.text.replace("\\n", " ").split()
        if said and (not span or text[start:end].replace("\\n", " ").split() != said):
            span = locate(text, " ".join(said), start)
        if not span or not text[span[0] : span[1]].strip():
            what = quoted(mark.text) if said else f"{start} to {end}"
            raise WrongShape(f"have {what}, which is not in the text")
        mended += span != mark.entity[:2]
        entities.append(Entity(*trimmed(text, *span), label))
    return entities, mended


def _in_characters(marks: list[Mark], text: str) -> list[Entity]:
    """An emoji or a line end may have been counted as two, if only that marks whole words."""
    given = [each.entity for each in marks]

    def fit(entities: list[Entity]) -> bool:
        spans = ((start, end) for start, end, _ in entities)
        return all(
            0 <= span[0] < span[1] <= len(text)
            and span == trimmed(text, *span)
            and is_whole_words(text, span)
            for span in spans
        )

    if fit(given) or (max(text, default="") <= "\uffff" and "\n" not in text):
        return given
    for emoji, line_end in ((1, 0), (0, 1), (1, 1)):
        widths = (1 + emoji * (each > "\uffff") + line_end * (each == "\n") for each in text)
        places = {unit: at for at, unit in enumerate(accumulate(widths, initial=0))}
        moved = [Entity(places.get(a, -1), places.get(b, -1), label) for a, b, label in given]
        if fit(moved):
            return moved
    return given


def without_overlaps(entities: list[Entity], length: int) -> list[Entity]:
    """A word has one tag, so the longest entities are kept."""
    taken, kept = bytearray(length), []
    for entity in sorted({*entities}, key=lambda each: (each.start - each.end, each)):
        if taken.find(1, entity.start, entity.end) < 0:
            taken[entity.start : entity.end] = b"\1" * (entity.end - entity.start)
            kept.append(entity)
    return sorted(kept)
