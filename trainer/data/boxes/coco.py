"""COCO JSON: one file for all images, or one for each split."""

import json
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubtune.errors import ErrorCode, Refusal
from hubtune.wording import quoted

from ..collection import Skipped
from ..reading import file_fault
from .annotation import Annotation, Box, box_of, corners_of, size_of
from .files import DataFiles

NAME = "COCO"

_MAX_FILE_BYTES = 2 * 2**30
_FILES_SAMPLED = 200
_KEYS = ('"images"', '"bbox"', '"image_id"')
_OTHER_CHALLENGES = ("person_keypoints_", "stuff_", "panoptic_")
"""COCO's own download has these files too, for the same images."""


def recognises(files: DataFiles) -> bool:
    return any(map(_is_coco, files.ending(".json")[:_FILES_SAMPLED]))


def read(files: DataFiles) -> Iterator[Annotation | Skipped]:
    paths = [path for path in files.ending(".json") if _is_coco(path)]
    if any(path.name.startswith("instances_") for path in paths):
        paths = [path for path in paths if not path.name.startswith(_OTHER_CHALLENGES)]
    for path in paths:
        try:
            yield from _read_file(path, files)
        except KeyError as error:
            raise _invalid(path, files, f"has an entry without {error}") from error
        except (TypeError, AttributeError) as error:
            problem = "does not have lists of objects in `images`, `annotations` and `categories`"
            raise _invalid(path, files, problem) from error


def _is_coco(path: Path) -> bool:
    if file_fault(path, 2**63) or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(
            all(content.find(key.encode(encoding)) >= 0 for key in _KEYS)
            for encoding in ("utf-8", "utf-16-le")
        )


def _read_file(path: Path, files: DataFiles) -> Iterator[Annotation | Skipped]:
    name, document = files.source.name(path), _load(path, files)
    # Ids are compared as text: some tools write 7 in one list and "7" in another.
    classes = {str(each["id"]): str(each["name"] or "") for each in document["categories"]}
    images = {str(each["id"]): each for each in document["images"]}
    if len(images) < len(document["images"]):
        raise _invalid(path, files, "gives several images the same id")
    boxes: dict[str, list[Box | Skipped]] = {key: [] for key in images}
    for number, each in enumerate(document["annotations"], 1):
        box = _box(each, classes, f"{name} annotation {number}")
        boxes.setdefault(str(each["image_id"]), []).append(box)
    for key, own in boxes.items():
        origin = f"{name} image {quoted(key)}"
        if (entry := images.get(key)) is None:
            yield Skipped(origin, "it has annotations, but is not in `images`")
            continue
        written = str(entry["file_name"]).encode(errors="replace").decode()
        if isinstance(image := files.image_for(path, written, origin), Skipped):
            yield image
            continue
        size = size_of(entry.get("width"), entry.get("height"))
        yield Annotation(image, own, files.split_of(path, image.parent), size)


def _load(path: Path, files: DataFiles) -> Any:
    if fault := file_fault(path, _MAX_FILE_BYTES):
        raise _invalid(path, files, f"cannot be read: {fault}")
    content, encoding = path.read_bytes(), files.source.encoding
    try:
        return json.loads(content.decode(encoding) if encoding else content)
    except (ValueError, RecursionError) as error:
        raise _invalid(path, files, f"is not valid JSON, or needs `encoding` ({error})") from error


def _box(entry: dict[str, Any], classes: dict[str, str], origin: str) -> Box | Skipped:
    if (category := str(entry.get("category_id"))) not in classes:
        return Skipped(origin, f"the box's category, {quoted(category)}, is not in `categories`")
    attributes = entry.get("attributes")  # CVAT's.
    corners = corners_of(
        entry.get("bbox"), isinstance(attributes, dict) and attributes.get("rotation")
    )
    return box_of(origin, classes[category], corners, ignored=entry.get("iscrowd") in (1, "1"))


def _invalid(path: Path, files: DataFiles, problem: str) -> Refusal:
    return files.source.refusal(
        ErrorCode.INVALID_DATASET,
        f"{files.source.name(path)} {problem}.",
        "Export it again as COCO JSON, in UTF-8.",
    )
