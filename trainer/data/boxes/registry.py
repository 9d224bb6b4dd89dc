"""Which format a data set's boxes are in."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from hubtune.errors import ErrorCode
from hubtune.wording import counted, listed

from ..collection import Skipped, Ticker
from ..source import census
from . import coco, table, voc, yolo
from .annotation import Annotation
from .files import DataFiles
from .split_lists import with_splits


class BoxFormat(Protocol):
    @property
    def NAME(self) -> str: ...  # noqa: N802

    @property
    def recognises(self) -> Callable[[DataFiles], bool]: ...

    @property
    def read(self) -> Callable[[DataFiles], Iterator[Annotation | Skipped]]: ...


# Of those that recognise a data set, the one with boxes for the most images reads it.
FORMATS: tuple[BoxFormat, ...] = (voc, coco, yolo, table)


def has_boxes(files: DataFiles) -> bool:
    return any(each.recognises(files) for each in FORMATS)


def read_annotations(
    files: DataFiles, ticker: Ticker, warnings: list[str]
) -> tuple[list[Annotation], list[Skipped]]:
    """Every annotation comes with a split."""
    source = files.source
    if not (formats := [each for each in FORMATS if each.recognises(files)]):
        raise source.refusal(
            ErrorCode.INVALID_DATASET,
            f"{source.name(source.path)} has no box in Pascal VOC XML, COCO JSON, YOLO text or a "
            "table that names image files. "
            f"It holds {census([*files.images, *files.others]) or 'nothing'}.",
            f"Set `{source.param}` to a folder that holds both the images and their annotations. "
            "Save any images that are inside a table as files.",
        )
    if formats[1:] and table in formats:  # It was most likely made from the other files.
        formats.remove(table)
        warnings.append(f"Not read, as the boxes are also in other files: {table.NAME}.")
    readings = {each.NAME: _read(each, files, ticker) for each in formats}
    name = max(readings, key=lambda each: sum(bool(one.boxes) for one in readings[each][0]))
    annotations, skipped = readings.pop(name)
    warnings += files.warnings
    if readings:
        warnings.append(f"Read as {name}, and not also as {' or '.join(readings)}.")
    if (left_out := len(files.images) - len(annotations) - len(skipped)) > 0:
        warnings.append(f"Not read, having no annotation: {counted(left_out, 'image')}.")
    if implied := [source.name(each.image) for each in annotations if each.implied]:
        warnings.append(f"Taken to show no object, having no label file: {listed(implied)}.")
    return with_splits(annotations, files, warnings), skipped


def _read(
    form: BoxFormat, files: DataFiles, ticker: Ticker
) -> tuple[list[Annotation], list[Skipped]]:
    source, skipped = files.source, []
    found: dict[Path, Annotation] = {}
    for item in form.read(files):
        ticker.tick("Reading annotations", len(found))
        if isinstance(item, Skipped):
            skipped.append(item)
        elif found.setdefault(item.image, item) is not item:
            raise source.refusal(
                ErrorCode.INVALID_DATASET,
                f"{source.name(item.image)} is annotated twice.",
                f"Keep one set of annotations, or set `{source.param}` to the one to use.",
            )
    return [*found.values()], skipped
