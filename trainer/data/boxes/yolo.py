"""YOLO: a text file for each image, with a class number and a box in shares on each line."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from hubtune.errors import ErrorCode, Refusal
from hubtune.wording import listed, quoted

from ..collection import Skipped
from ..reading import file_fault
from .annotation import Annotation, Box, box_of, numbers_in
from .files import DataFiles

NAME = "YOLO"

_MAX_FILE_BYTES = 16 * 2**20
_FILES_SAMPLED = 200
_NAME_LISTS = ("classes.txt", "labels.txt", "labelmap.txt", "_darknet.labels")


def recognises(files: DataFiles) -> bool:
    filled = (
        path
        for path in _label_files(files)
        if not file_fault(path, _MAX_FILE_BYTES) and path.stat().st_size
    )
    return any(_starts_with_a_box(path) for path in islice(filled, _FILES_SAMPLED))


def read(files: DataFiles) -> Iterator[Annotation | Skipped]:
    names = _class_names(files) or (_class_names(files.training) if files.training else {})
    has_poses = any("kpt_shape" in read_yaml(path, files) for path in files.ending(".yaml", ".yml"))
    annotated = []
    for path in files.ending(".txt"):
        name, namesakes = files.source.name(path), files.named(path.stem)
        if fault := file_fault(path, _MAX_FILE_BYTES):
            annotated += namesakes
            yield Skipped(name, fault)
        elif not namesakes and not _starts_with_a_box(path):
            continue  # A list of classes or of images, or a read-me.
        elif isinstance(image := files.image_for(path, path.stem, name), Skipped):
            annotated += namesakes
            yield image
        else:
            lines = enumerate(map(_words, files.source.file(path).lines()), 1)
            boxes = [
                _box(words[:5] if has_poses else words, names, f"{name} line {at}")
                for at, words in lines
                if words
            ]
            annotated.append(image)
            yield Annotation(image, boxes, files.split_of(image.parent, path.parent), relative=True)
    # In this format, an image that shows nothing has no file.
    for image in files.left_out(annotated):
        yield Annotation(image, [], files.split_of(image.parent), relative=True, implied=True)


def _label_files(files: DataFiles) -> Iterator[Path]:
    return (path for path in files.ending(".txt") if files.named(path.stem))


def _words(line: str) -> list[str]:
    """Between digits, a comma is a decimal one if the line has spaces to part its numbers."""
    words = [word.strip(",;") for word in line.split()]
    return [*filter(None, words if len(words) >= 5 else re.split(r"[,;\s]", line))]


def _starts_with_a_box(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"").decode("ascii", "ignore").strip()
    words = _words(start.partition("\n")[0])
    return len(words) >= 5 and numbers_in(words[:5]) is not None


def _box(words: list[str], names: dict[str, str], origin: str) -> Box | Skipped:
    numbers = numbers_in(words)
    if not numbers or not numbers[0].is_integer() or numbers[0] < 0:
        return Skipped(origin, "the box is not a class number followed by coordinates")
    number, values = str(int(numbers[0])), numbers[1:]
    if names and number not in names:
        return Skipped(origin, f"the box's class, {quoted(number)}, is not among the names")
    if max(values, default=0) > 2:
        return Skipped(origin, "the box is not in shares of the image, from 0 to 1")
    if len(values) in (4, 5):  # A fifth is a model's confidence.
        x, y, width, height = values[:4]
        values = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:  # An outline.
        values = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    return box_of(origin, names.get(number, number), values)


def _class_names(files: DataFiles) -> dict[str, str]:
    """By number. With no list of names, the numbers are the names."""
    lists = {path: _yaml_names(read_yaml(path, files)) for path in files.ending(".yaml", ".yml")}
    if not any(lists.values()):
        lists = {
            path: _listed_names(path, files)
            for path in files.ending(".txt", ".names", ".labels")
            if path.name.lower() in _NAME_LISTS or path.suffix.lower() == ".names"
        }
    lists = {path: names for path, names in lists.items() if names}
    longest = max(lists.values(), key=len, default={})
    if any(names.items() - longest.items() for names in lists.values()):
        raise _invalid(
            files, f"{listed(map(files.source.name, lists))} number the classes differently."
        )
    return longest


def _listed_names(path: Path, files: DataFiles) -> dict[str, str]:
    lines = "".join(files.source.file(path).lines()).rstrip().splitlines()
    return {str(number): line.strip() for number, line in enumerate(lines)}


def read_yaml(path: Path, files: DataFiles) -> dict[str, Any]:
    """Empty unless it names classes."""
    if file_fault(path, _MAX_FILE_BYTES) or b"names" not in path.read_bytes().replace(b"\0", b""):
        return {}
    try:
        # This loader leaves every value text, so a class may be called `no`.
        document = yaml.load("".join(files.source.file(path).lines()), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        where = " ".join(str(error).split())[:200]
        raise _invalid(files, f"{files.source.name(path)} is not valid YAML ({where}).") from error
    return document if isinstance(document, dict) else {}


def _yaml_names(document: dict[str, Any]) -> dict[str, str]:
    names = document.get("names")
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        return {}
    return {str(number): name for number, name in names.items() if isinstance(name, str)}


def _invalid(files: DataFiles, message: str) -> Refusal:
    hint = "Keep one list of the classes: `names` in data.yaml, or classes.txt."
    return files.source.refusal(ErrorCode.INVALID_LABELS, message, hint)
