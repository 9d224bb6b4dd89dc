"""Tables of boxes: a row for each box, or for each image as Hugging Face's metadata has it."""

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
_LISTS = ("objects_bbox", "objects_bboxes", "bbox", "bboxes")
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
    for roles in _tables(files):
        path, finder = roles.finder.table.file.path, roles.finder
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
    paths = [path for path in files.others if has_table_suffix(path) and path.suffix != ".json"]
    for path in paths[:_TABLES_TRIED]:
        with suppress(Refusal):  # Then it is another task's to explain.
            known = frozenset({*names.IMAGE, *_LABELS})
            if roles := _roles(
                ColumnFinder(open_table(files.source.file(path, known_names=known)))
            ):
                yield roles


def _roles(finder: ColumnFinder) -> _Roles | None:
    by_name = {column.plain_name: column for column in finder.every}
    images = named(finder.every, names.IMAGE)
    labels = [
        by_name[key] for name in _LABELS for key in (f"objects_{name}", name) if key in by_name
    ]
    for sides in (*_CORNERS, *_CORNER_AND_SIZE, *((name,) for name in _LISTS)):
        if (
            images
            and by_name.keys() >= set(sides)
            and not isinstance(next(iter(images[0].values), ""), bytes)
        ):
            columns = [by_name[name] for name in sides]
            return _Roles(
                finder, images[0], next(iter(labels), None), columns, sides in _CORNER_AND_SIZE
            )
    return None


def _boxes(cells: list[Cell], roles: _Roles, place: str) -> list[Box | Skipped]:
    values: list[Any] = [cells[column.position] for column in roles.sides]
    label: Any = cells[roles.label.position] if roles.label else "object"
    if all(map(is_blank, values)):
        return []
    boxes: list[Any] = [values]
    labels = [label]
    if len(values) == 1:
        listed = values[0].strip("[]() ").split(",") if isinstance(values[0], str) else values[0]
        boxes = listed if isinstance(listed, list) and isinstance(listed[0], list) else [listed]
        labels = label if isinstance(label, list) else [label] * len(boxes)
    if len(labels) != len(boxes) or not all(isinstance(each, str) for each in labels):
        return [Skipped(place, "it does not have one class for each box")]
    convert = corners_of if roles.has_sizes or len(values) == 1 else numbers_in
    return [box_of(place, name, convert(box)) for name, box in zip(labels, boxes, strict=True)]
