"""Which columns of a table hold a classifier's input and label."""

import re
from dataclasses import dataclass
from operator import attrgetter
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Columns
from hubtune.tables import names
from hubtune.tables.cells import WrongShape
from hubtune.tables.table import SAMPLE_ROWS, Cell
from hubtune.wording import quoted

from ..columns import Column, ColumnFinder, check_has_rows, named
from ..image_files import SUFFIXES
from ..split_column import split_column
from .labels import MOST_LABELS, NO, YES, flag_word, packed, written_label
from .numbers import any_reading, has_fractions
from .survey import Wanted

Kind = Literal["image", "text"]

_IDENTIFIER = re.compile(r"[\w-]+", re.ASCII)


class Flag(NamedTuple):
    """A column that says whether a row has one label."""

    name: str
    blank_is_no: bool
    """Only the rows that have the label are marked."""


@dataclass(frozen=True)
class Roles:
    kind: Kind
    inputs: list[Column]
    pair: Column | None
    labels: list[Column]
    split: Column | None
    flags: list[Flag]
    """One for each of `labels`, if those are 0/1 columns."""

    def written(self, cells: list[Cell]) -> str | None:
        """A row's label or labels, as one string. None if its flags are not filled in."""
        if not self.flags:
            return written_label(cells[self.labels[0].position])
        words = [flag_word(cells[column.position]) for column in self.labels]
        names = []
        for flag, word in zip(self.flags, words, strict=True):
            if word in YES:
                names.append(flag.name)
            elif word not in NO and (word or not flag.blank_is_no):
                if set(words) in ({""}, {"-1"}):
                    return None
                raise WrongShape(f"{quoted(flag.name)} is neither 0 nor 1: {quoted(word)}")
        return packed(names)

    def as_used(self, *, by_position: bool = False) -> dict[str, Any]:
        key = attrgetter("position" if by_position else "key")
        keys = [key(column) for column in self.inputs]
        label = [*map(key, self.labels)] if self.flags else key(self.labels[0])
        used = {self.kind: keys if len(keys) > 1 else keys[0], "label": label}
        return used | ({"text_pair": key(self.pair)} if self.pair else {})


def wrong_kind(what: str, kind: Kind) -> Refusal:
    holds, takes = ("images", "text") if kind == "text" else ("text", "images")
    return Refusal(
        ErrorCode.UNSUPPORTED_TASK,
        f"{what} holds {holds}, but the model takes {takes}.",
        param="model",
        hint=f"Set `model` to one that takes {holds}, or `dataset` to one of {takes}."
        + (" If a column does name image files, set `columns.image`." if kind == "image" else ""),
    )


def holds_images(column: Column) -> bool:
    images = sum(
        isinstance(cell, bytes)
        or (isinstance(cell, str) and PurePath(cell.strip()[-20:]).suffix.lower() in SUFFIXES)
        for cell in column.values[:200]
    )
    return images * 2 > len(column.values[:200])


def holds_numbers(column: Column) -> bool:
    cells = column.values[:200]
    numbers = sum(isinstance(cell, str) and any_reading(cell) is not None for cell in cells)
    return numbers >= 0.8 * len(cells) > 0


def find_roles(finder: ColumnFinder, given: Columns, kind: Kind, wanted: Wanted | None) -> Roles:
    check_has_rows(finder.table)
    inputs = _given(finder, given.text if kind == "text" else given.image, kind)
    pair = None if given.text_pair is None else finder.given(given.text_pair, "text_pair")
    labels = _given(finder, given.label, "label")
    if both := [label for label in labels if label in [*inputs, pair]]:
        raise finder.refusal(f"cannot use {both[0]} as both the input and the label", "label")

    split = split_column(finder, [*inputs, pair, *labels])

    def free() -> list[Column]:
        taken = {*inputs, pair, *labels, split}
        return [column for column in finder.every if column.values and column not in taken]

    if not inputs and kind == "image":
        inputs = [_image(finder, free())]
    if not (inputs or pair) and (both := _named_pair(free())):
        inputs, pair = both[:1], both[1]
    labels = labels or _labels(finder, free(), wanted, has_input=bool(inputs), is_pair=bool(pair))
    are_flags = isinstance(given.label, list) or len(labels) > 1
    if not inputs:
        is_scored = wanted == "number" or (not are_flags and _holds_measurements(labels[0]))
        inputs, pair = _texts(finder, free(), pair, is_scored=is_scored)
    flags = [
        Flag(each.name or str(each.position), NO.isdisjoint(map(flag_word, each.values)))
        for each in (labels if are_flags else ())
    ]
    return Roles(kind, inputs, pair, labels, split, flags)


def _given(finder: ColumnFinder, keys: Any, role: str) -> list[Column]:
    keys = keys if isinstance(keys, list) else [] if keys is None else [keys]
    return [finder.given(key, role) for key in keys]


def _holds_flags(column: Column) -> bool:
    """A stray value costs only its row."""
    strays = sum(word not in YES and word not in NO for word in map(flag_word, column.values))
    return strays <= 0.05 * len(column.values)


def _holds_measurements(column: Column) -> bool:
    return holds_numbers(column) and has_fractions(map(str, column.values))


def _labels(
    finder: ColumnFinder,
    free: list[Column],
    wanted: Wanted | None,
    *,
    has_input: bool,
    is_pair: bool,
) -> list[Column]:
    numeric = [one for one in free if one.plain_name not in names.INDEX and holds_numbers(one)]
    # Whole numbers that all differ are taken for an index, unless their name says otherwise.
    values = named(numeric, names.VALUE) or [one for one in numeric if not one.is_index]
    flags = [one for one in free if _holds_flags(one)]
    if wanted == "number" and numeric:
        found = named(numeric, names.LABEL) or values or numeric
    else:
        found = _classes(finder, free, has_input=has_input)
        if len(finder.table.sample) < SAMPLE_ROWS and not named(found, names.LABEL):
            # One remark throughout is no class. In a longer table, the rows may just be sorted.
            varied = [one for one in found if one.distinct > 1 or one in flags]
            found = varied if varied or values else found
        others = set(found) - set(flags)
        asks = wanted == "labels" and not named(others, names.LABEL)
        scores = named((one for one in numeric if one not in flags), names.VALUE)
        are_all = wanted is None and not (others or scores) and len(found) != 1
        if 1 < len(flags) <= MOST_LABELS and (asks or are_all):
            return _with_unmarked(finder, flags)
        if wanted in (None, "class or number"):
            # The other columns of a scored pair say where it came from, such as its genre and year.
            is_scored = is_pair and len(found) > 1 and not named(found, names.LABEL)
            found = (is_scored and [*filter(_holds_measurements, scores)]) or found or values
    if len(found) != 1:
        count = "several columns that could be" if found else "no column that is clearly"
        raise finder.refusal(f"has {count} the label", "label")
    return found


def _with_unmarked(finder: ColumnFinder, flags: list[Column]) -> list[Column]:
    """Where only a yes is marked, a label's first mark may lie below the sampled rows."""
    has_noes = any(flag_word(cell) in NO for column in flags for cell in column.values)
    if has_noes or len(finder.table.sample) < SAMPLE_ROWS:
        return flags
    return [one for one in finder.every if one in flags or (one.name and not one.values)]


def _by_name(finder: ColumnFinder, free: list[Column], usual: tuple[str, ...]) -> list[Column]:
    """An empty column counts last, so that its rows are reported, not another column used."""
    return named(free, usual) or named((one for one in finder.every if not one.values), usual)


def _image(finder: ColumnFinder, free: list[Column]) -> Column:
    images = [column for column in free if holds_images(column)]
    embedded = [column for column in images if isinstance(column.values[0], bytes)]
    found = embedded or images
    found = found if len(found) == 1 else named(found or free, names.IMAGE)
    if len(found) == 1:
        return found[0]
    if not found and not images:
        raise wrong_kind(finder.table.file.name, "image")
    raise finder.refusal("has several columns that could hold the image", "image")


def _classes(finder: ColumnFinder, free: list[Column], *, has_input: bool) -> list[Column]:
    found = _by_name(finder, free, names.LABEL)
    rest = [column for column in free if not column.is_index]
    if len(rest) == 2 and not has_input and (many := max(rest, key=_distinct)) in found:
        few = min(rest, key=_distinct)
        # Texts under a name such as `topic` are no labels, when the other column plainly is.
        is_text = many.plain_name != names.LABEL[0] and not many.is_numeric and not _repeats(many)
        if is_text and _repeats(few) and few.plain_name not in names.TEXT:
            return [few]
    if not found:
        if len(rest) == 1:
            found = rest if has_input else []
        elif len(rest) == 2 and not has_input:
            few, many = sorted(rest, key=_distinct)
            if few.distinct < many.distinct and few.distinct < len(few.values):
                found = [few]
            elif few.is_numeric != many.is_numeric:
                found = [column for column in rest if column.is_numeric]
            elif len(texts := named(rest, names.TEXT)) == 1:
                found = [column for column in rest if column not in texts]
        else:
            found = list(filter(_repeats, rest))
            if has_input and not finder.table.has_header:  # Numbers after the class are its box.
                found = [column for column in found if not column.is_numeric] or found
    return found


def _distinct(column: Column) -> int:
    return column.distinct


def _repeats(column: Column) -> bool:
    return column.distinct * 2 <= len(column.values)


def _length(column: Column) -> int:
    return sum(map(len, column.values))


def _is_identifier(column: Column) -> bool:
    """Such as `eebbqej`: one word that hardly ever recurs."""
    is_word = all(isinstance(cell, str) and _IDENTIFIER.fullmatch(cell) for cell in column.values)
    return is_word and column.distinct >= 0.9 * len(column.values)


def _named_pair(free: list[Column]) -> list[Column]:
    by_name = {column.plain_name: column for column in free}
    found = (pair for pair in names.TEXT_PAIRS if by_name.keys() >= set(pair))
    return [by_name[name] for name in next(found, ())]


def _texts(
    finder: ColumnFinder, free: list[Column], pair: Column | None, *, is_scored: bool
) -> tuple[list[Column], Column | None]:
    found = _by_name(finder, free, names.TEXT)
    if len(found) == 1 and found[0].plain_name in names.HEADING:
        # The text that the heading belongs to may go by a name of the user's own.
        found += [column for column in free if _length(column) > 2 * _length(found[0])]
    if not found:
        found = [column for column in free if not column.is_index and column.has_words]
        if found and all(map(holds_images, found)):
            raise wrong_kind(finder.table.file.name, "text")
        found = [column for column in found if not _is_identifier(column)] or found
        if is_scored and len(found) == 2 and not pair:
            shorter, longer = sorted(map(_length, found))
            if longer <= 2 * shorter:  # A title beside its body is no pair.
                return found[:1], found[1]
    if len(found) != 1:
        problem = "several columns that could be" if found else "no column of words that could be"
        raise finder.refusal(f"has {problem} the text", "text")
    return found, pair
