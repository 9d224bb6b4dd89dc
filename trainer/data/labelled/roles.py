"""Which columns of a table hold a classifier's input and label."""

from dataclasses import dataclass
from operator import attrgetter
from pathlib import PurePath
from typing import Any, Literal

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Columns
from hubtune.tables import names
from hubtune.wording import listed

from ..columns import Column, ColumnFinder, check_has_rows, named
from ..image_files import SUFFIXES
from ..split_column import split_column
from .labels import several_labels

Kind = Literal["image", "text"]


@dataclass(frozen=True)
class Roles:
    kind: Kind
    inputs: list[Column]
    pair: Column | None
    label: Column
    split: Column | None

    def as_used(self, *, by_position: bool = False) -> dict[str, Any]:
        key = attrgetter("position" if by_position else "key")
        keys = [key(column) for column in self.inputs]
        used = {self.kind: keys if len(keys) > 1 else keys[0], "label": key(self.label)}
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


def find_roles(finder: ColumnFinder, given: Columns, kind: Kind) -> Roles:
    check_has_rows(finder.table)
    keys = given.text if kind == "text" else given.image
    keys = keys if isinstance(keys, list) else [] if keys is None else [keys]
    inputs = [finder.given(key, kind) for key in keys]
    pair = None if given.text_pair is None else finder.given(given.text_pair, "text_pair")
    label = None if given.label is None else finder.given(given.label, "label")
    if label and label in [*inputs, pair]:
        raise finder.refusal(f"cannot use {label} as both the input and the label", "label")

    split = split_column(finder, [*inputs, pair, label])

    def free() -> list[Column]:
        taken = [*inputs, pair, label, split]
        return [column for column in finder.every if column.values and column not in taken]

    if not inputs and kind == "image":
        inputs = [_image(finder, free())]
    label = label or _label(finder, free(), has_input=bool(inputs))
    if not inputs:
        inputs, pair = _texts(finder, free(), pair)
    return Roles(kind, inputs, pair, label, split)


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


def _label(finder: ColumnFinder, free: list[Column], *, has_input: bool) -> Column:
    found = _by_name(finder, free, names.LABEL)
    rest = [column for column in free if not column.is_index]
    if len(rest) == 2 and not has_input and (many := max(rest, key=_distinct)) in found:
        few = min(rest, key=_distinct)
        # Texts under a name such as `topic` are no labels, when the other column plainly is.
        is_text = many.plain_name != names.LABEL[0] and not many.is_numeric and not _repeats(many)
        if is_text and _repeats(few) and few.plain_name not in names.TEXT:
            return few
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
            flags = [column for column in found if set(map(str, column.values)) <= {"0", "1"}]
            if len(flags) == len(found) > 1:
                what = f"{finder.table.file.name} has only 0 and 1 in {listed(map(str, flags))}"
                raise several_labels(what, "Set `columns.label` to the one to learn.")
            if has_input and not finder.table.has_header:  # Numbers after the class are its box.
                found = [column for column in found if not column.is_numeric] or found
    if len(found) != 1:
        count = "several columns that could be" if found else "no column that is clearly"
        raise finder.refusal(f"has {count} the label", "label")
    return found[0]


def _distinct(column: Column) -> int:
    return column.distinct


def _repeats(column: Column) -> bool:
    return column.distinct * 2 <= len(column.values)


def _length(column: Column) -> int:
    return sum(map(len, column.values))


def _texts(
    finder: ColumnFinder, free: list[Column], pair: Column | None
) -> tuple[list[Column], Column | None]:
    by_name = {column.plain_name: column for column in free}
    for first, second in names.TEXT_PAIRS:
        if pair is None and first in by_name and second in by_name:
            return [by_name[first]], by_name[second]
    found = _by_name(finder, free, names.TEXT)
    if len(found) == 1 and found[0].plain_name in names.HEADING:
        # The text that the heading belongs to may go by a name of the user's own.
        found += [column for column in free if _length(column) > 2 * _length(found[0])]
    if not found:
        found = [column for column in free if not column.is_index and column.has_words]
        if found and all(map(holds_images, found)):
            raise wrong_kind(finder.table.file.name, "text")
    if len(found) != 1:
        problem = "several columns that could be" if found else "no column of words that could be"
        raise finder.refusal(f"has {problem} the text", "text")
    return found, pair
