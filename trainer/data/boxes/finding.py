"""Which format a data set's boxes are in, and which split each image belongs to."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from hubtune.errors import ErrorCode

from ..collection import Skipped, Ticker
from ..splitting import SPLIT_WORDS, SplitName
from ..tables.table import TableFile
from ..wording import counted, listed
from . import coco, voc, yolo
from .annotation import Annotation
from .files import DataFiles, plain_stem

_OTHER_VOC_LISTS = ("Segmentation", "Layout", "Action")


class BoxFormat(Protocol):
    @property
    def NAME(self) -> str: ...  # noqa: N802

    @property
    def recognises(self) -> Callable[[DataFiles], bool]: ...

    @property
    def read(self) -> Callable[[DataFiles], Iterator[Annotation | Skipped]]: ...


# The first that recognises a data set reads it.
FORMATS: tuple[BoxFormat, ...] = (voc, coco, yolo)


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
            f"{source.name(source.path)} has no box in Pascal VOC XML, COCO JSON or YOLO text.",
            f"Set `{source.param}` to a folder that holds both the images and their annotations.",
        )
    if others := [each.NAME for each in formats[1:]]:
        warnings.append(f"Read as {formats[0].NAME}, and not also as {' or '.join(others)}.")
    found: dict[Path, Annotation] = {}
    skipped = []
    for item in formats[0].read(files):
        ticker.tick("Reading annotations", len(found))
        if isinstance(item, Skipped):
            skipped.append(item)
        elif found.setdefault(item.image, item) is not item:
            raise source.refusal(
                ErrorCode.INVALID_DATASET,
                f"{source.name(item.image)} is annotated twice.",
                f"Keep one set of annotations, or set `{source.param}` to the one to use.",
            )
    if len(files.images) > len(found) + len(skipped):
        unread = len(files.images) - len(found) - len(skipped)
        warnings.append(f"Not read, having no annotation: {counted(unread, 'image')}.")
    return _with_splits([*found.values()], files, warnings), skipped


def _with_splits(
    annotations: list[Annotation], files: DataFiles, warnings: list[str]
) -> list[Annotation]:
    by_folders = len({each.split for each in annotations}) > 1
    lists = {} if by_folders else _listed_splits(files)
    if not any(plain_stem(each.image.name) in lists for each in annotations):
        lists = {}
    unlisted: SplitName | None = None if "train" in lists.values() else "train"
    for each in annotations:
        own = each.split if by_folders else lists.get(plain_stem(each.image.name))
        each.split = own or unlisted
    if unread := [files.source.name(each.image) for each in annotations if each.split is None]:
        warnings.append(f"Not read, as no split's list names them: {listed(unread)}.")
    return [each for each in annotations if each.split]


def _listed_splits(files: DataFiles) -> dict[str, SplitName]:
    """From such files as ImageSets/Main/val.txt. An image in two lists is held out."""
    words: dict[str, SplitName] = {"trainval": "train", **SPLIT_WORDS}
    splits: dict[str, SplitName] = {}
    for word, split in words.items():
        for path in files.ending(".txt"):
            if path.stem.lower() == word and path.parent.name not in _OTHER_VOC_LISTS:
                lines = TableFile(path, files.source).lines()
                splits |= {plain_stem(line): split for line in lines if line.strip()}
    return splits
