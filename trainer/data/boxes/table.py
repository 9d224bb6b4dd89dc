"""Tables of boxes: a row for each box, or for each image as Hugging Face's metadata has it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hubtune.errors import Refusal
from hubtune.tables import names
from hubtune.tables.formats import has_table_suffix, open_table
from hubtune.tables.table import Cell, is_blank

from ..collection import Skipped
from ..columns import Column, ColumnFinder, named
from ..split_column import Placer, split_column
from ..splitting import split_named
from .annotation import Annotation, Box, box_of, corners_of, numbers_in, size_of
from .files import DataFiles

NAME = "a table of boxes"

_TABLES_TRIED = 20
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_CORNER_AND_SIZE = (
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("left", "top", "width", "height"),
    ("bbox_x", "bbox_y", "bbox_width", "bbox_height"),
)
_LISTS = ("objects_bbox", "objects_bboxes", "bbox", "bboxes", "objects")
"""Each box is as COCO's: left, top, width and height."""
_LABELS = (*names.LABEL, "name", "category_id", "class_id")


class _Roles(NamedTuple):
    finder: ColumnFinder
    image: Column
    label: Column | None
    sides: Sequence[Column]
    has_sizes: bool


def recognises(files: DataFiles) -> bool:
    return any(_tables(files))


def read(files: DataFiles) -> Iterator[Annotation | Skipped]:
    every = [*_tables(files)]
    # A table of all the boxes often lies beside one for each split.
    for roles in [each for each in every if split_named(each.finder.table.file.path.name)] or every:
        path, finder = roles.finder.table.file.path, roles.finder
        if files.split_of(path) == "test" and not any(each.values for each in roles.sides):
            files.warnings.append(f"Not read, having no boxes: {finder.table.file.name}.")
            continue
        splits, found = split_column(finder), dict[Path, Annotation]()
        size = [each for name in ("width", "height") for each in finder.matching(name)]
        size = size if len(size) == 2 and not roles.has_sizes else []
        files.unused_columns |= finder.unused(
            [roles.image, roles.label, splits, *roles.sides, *size]
        )
        for row in Placer(finder, splits, files.warnings).rows():
            if isinstance(row, Skipped):
                yield row
                continue
            place, cells, split = row
            image = files.image_for(path, str(cells[roles.image.position]), place)
            if isinstance(image, Skipped):
                yield image
                continue
            stated = size_of(*(cells[each.position] for each in size)) if size else None
            own = Annotation(image, [], split or files.split_of(path, image.parent), stated)
            found.setdefault(image, own).boxes += _boxes(cells, roles, place)
        yield from found.values()


def _tables(files: DataFiles) -> Iterator[_Roles]:
    paths = [path for path in files.others if has_table_suffix(path) and not _is_object(path)]
    for path in paths[:_TABLES_TRIED]:
        with suppress(Refusal):  # Then it is another task's to explain.
            known = frozenset({*names.IMAGE, *_LABELS})
            if roles := _roles(
                ColumnFinder(open_table(files.source.file(path, known_names=known)))
            ):
                yield roles


def _is_object(path: Path) -> bool:
    """Such a JSON file is COCO's, or holds settings, and may be very large."""
    with suppress(OSError), path.open("rb") as file:
        return path.suffix.lower() == ".json" and b"[" not in file.read(4096).partition(b"{")[0]
    return False


def _roles(finder: ColumnFinder) -> _Roles | None:
    by_name = {column.plain_name: column for column in finder.every}
    images = named(finder.every, names.IMAGE)
    kinds = (*_CORNERS, *_CORNER_AND_SIZE, *((name,) for name in _LISTS))
    sides = next((each for each in kinds if by_name.keys() >= set(each)), None)
    if not (sides and images) or any(isinstance(cell, bytes) for cell in images[0].values):
        return None
    columns = [by_name[name] for name in sides]
    if sides == ("objects",) and not any("bbox" in str(cell) for cell in columns[0].values):
        return None
    unspaced = {
        name.removeprefix("objects_").replace("_", ""): each for name, each in by_name.items()
    }
    labels = [unspaced[key] for name in _LABELS if (key := name.replace("_", "")) in unspaced]
    taken = [images[0], *columns, split_column(finder)]
    labels = labels or [
        each for each in finder.every if each not in taken and each.values and each.has_words
    ]
    return _Roles(finder, images[0], next(iter(labels), None), columns, sides in _CORNER_AND_SIZE)


def _boxes(cells: list[Cell], roles: _Roles, place: str) -> list[Box | Skipped]:
    values: list[Any] = [cells[column.position] for column in roles.sides]
    label: Any = cells[roles.label.position] if roles.label else "object"
    boxes: list[Any] = [values]
    labels = [label]
    if len(values) == 1:
        with suppress(TypeError, ValueError, RecursionError):  # A CSV file holds a list as text.
            values = [
                json.loads(values[0].replace("(", "[").replace(")", "]"))
                if isinstance(values[0], str)
                else values[0]
            ]
        is_several = isinstance(values[0], list) and all(
            isinstance(each, list | dict) for each in values[0]
        )
        boxes = values[0] if is_several else values
        labels = label if isinstance(label, list) else [label] * len(boxes)
        if boxes and all(isinstance(each, dict) for each in boxes):
            labels = [
                next((each[name] for name in _LABELS if name in each), "object") for each in boxes
            ]
            boxes = [each.get("bbox") for each in boxes]
    if all(map(is_blank, values)):
        return []
    if len(labels) != len(boxes) or not all(isinstance(each, str) for each in labels):
        return [Skipped(place, "it does not have one class for each box")]
    convert = corners_of if roles.has_sizes or len(values) == 1 else numbers_in
    return [box_of(place, str(name), convert(box)) for name, box in zip(labels, boxes, strict=True)]
