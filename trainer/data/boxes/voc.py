"""Pascal VOC: an XML file for each image."""

import re
from collections.abc import Iterator
from math import degrees
from pathlib import Path
from xml.etree import ElementTree

from ..collection import Skipped
from ..reading import file_fault
from .annotation import Annotation, Box, box_of, corners_of, numbers_in, size_of, upright_around
from .files import DataFiles

NAME = "Pascal VOC"

_MAX_FILE_BYTES = 16 * 2**20
_FILES_SAMPLED = 200


def recognises(files: DataFiles) -> bool:
    readable = (
        path
        for path in files.ending(".xml")[:_FILES_SAMPLED]
        if not file_fault(path, _MAX_FILE_BYTES)
    )
    # Without its zeros, UTF-16 reads as ASCII.
    return any(
        re.search(rb"<(ro)?bndbox\b", path.read_bytes().replace(b"\0", b"")) for path in readable
    )


def read(files: DataFiles) -> Iterator[Annotation | Skipped]:
    annotated, unreadable = [], set()
    for path in files.ending(".xml"):
        item = _annotation(path, files)
        if isinstance(item, Annotation):
            annotated.append(item.image)
        elif item:
            unreadable.update(files.named(path.stem))
        if item:
            yield item
    # They may simply not be labelled yet, and as negatives they would teach the wrong thing.
    for image in files.left_out(annotated):
        if image not in unreadable:
            reason = "it has no XML file; give it one with no object if it shows none"
            yield Skipped(files.source.name(image), reason)


def _annotation(path: Path, files: DataFiles) -> Annotation | Skipped | None:
    name, encoding = files.source.name(path), files.source.encoding
    if fault := file_fault(path, _MAX_FILE_BYTES):
        return Skipped(name, fault)
    try:
        content = path.read_bytes()
        root = ElementTree.fromstring(content.decode(encoding) if encoding else content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        return Skipped(name, f"it is not valid XML, or needs `encoding` ({error})")
    if root.tag.lower() != "annotation":
        return None
    # Files get renamed in pairs, and the name inside goes stale.
    written = (root.findtext("filename") or "").strip()
    namesakes = files.named(path.stem)
    if not written or (namesakes and files.named(written) != namesakes):
        written = path.stem
    if isinstance(image := files.image_for(path, written, name), Skipped):
        return image
    return Annotation(
        image,
        [_box(each, f"{name} object {at}") for at, each in enumerate(root.findall("object"), 1)],
        files.split_of(image.parent, path.parent),
        size_of(root.findtext("size/width"), root.findtext("size/height")),
    )


def _box(element: ElementTree.Element, origin: str) -> Box | Skipped:
    sides = (element.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    corners = upright_around(
        numbers_in(sides), element.findtext("attributes/attribute[name='rotation']/value")
    )  # CVAT's.
    # roLabelImg's, with the angle in radians.
    if turned := numbers_in(
        element.findtext(f"robndbox/{name}") for name in ("cx", "cy", "w", "h", "angle")
    ):
        x, y, width, height, angle = turned
        corners = corners_of([x - width / 2, y - height / 2, width, height], degrees(angle))
    return box_of(origin, element.findtext("name") or "", corners, ignored=difficult)
