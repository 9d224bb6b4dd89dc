"""An annotation's boxes in the pixels of its upright image, mended where that is certain."""

from collections.abc import Callable
from typing import NamedTuple

from ..collection import Skipped
from .annotation import Annotation, Box, Size

SWAPPED = "had swapped corners, which are put in order"
CLIPPED = "reached outside the image, and are cut at its edge"
SCALED = "were drawn at another size of the image, and are scaled"
MISSTATED = "fit the image but not the size stated for it, and are kept as written"
TURNED = "were drawn before the image's EXIF rotation, and are turned with it"
UNTURNED = (
    "are on images with an EXIF rotation, with nothing to show whether they were drawn before "
    "or after it. They are taken as drawn on the upright image"
)
_SLACK = 1.0
"""In pixels. Tools differ by this much in where they count from."""


class UnusableBoxes(Exception):
    pass


class Mended(NamedTuple):
    box: Box
    notes: list[str]


def drawn_before_turning(annotation: Annotation, stored: Size, orientation: int) -> bool | None:
    """None if the annotation does not tell. Only a quarter turn changes an image's shape."""
    if orientation < 5 or annotation.relative:
        return None
    turned = stored[1], stored[0]
    if stated := annotation.stated_size:
        before, after = _same_shape(stated, stored), _same_shape(stated, turned)
    else:
        before, after = _fits(annotation, stored), _fits(annotation, turned)
    return None if before == after else before


def mend(
    annotation: Annotation, stored: Size, orientation: int, others_before: Callable[[], bool | None]
) -> tuple[Size, list[Mended | Skipped]]:
    """The upright size, and the boxes. `others_before` is what the rest of the data set shows."""
    upright = (stored[1], stored[0]) if orientation > 4 else stored
    notes = []
    before = drawn_before_turning(annotation, stored, orientation)
    if orientation > 1 and annotation.boxes:
        before = others_before() if before is None else before
        notes += {True: [TURNED], None: [UNTURNED], False: []}[before]
    frame = stored if before else upright
    (across, down), size_notes = _scale(annotation, frame)

    def mended(box: Box) -> Mended | Skipped:
        left, top, right, bottom = box.corners
        own = [SWAPPED] * (left > right or top > bottom)
        xs, ys = sorted([left * across, right * across]), sorted([top * down, bottom * down])
        if not annotation.relative and 0 < max(box.corners) <= 1.001 and left != right:
            return Skipped(box.origin, "the box looks like shares of the image, not pixels")
        if min(xs[1] - xs[0], ys[1] - ys[0]) < 1:
            return Skipped(box.origin, "the box has no area, or is thinner than a pixel")
        if max(-xs[0], -ys[0], xs[1] - frame[0], ys[1] - frame[1]) > _SLACK:
            own.append(CLIPPED)
        xs, ys = _within(xs, frame[0]), _within(ys, frame[1])
        if min(xs[1] - xs[0], ys[1] - ys[0]) < 1:
            return Skipped(box.origin, "the box lies outside the image")
        if before:
            xs, ys = _turned(xs, ys, upright, orientation)
        # Shares with six decimals then give the same boxes as pixels do.
        corners = tuple(round(value, 2) for value in (xs[0], ys[0], xs[1], ys[1]))
        return Mended(box._replace(corners=corners), [*notes, *size_notes, *own])

    return upright, [mended(each) if isinstance(each, Box) else each for each in annotation.boxes]


def _scale(annotation: Annotation, frame: Size) -> tuple[Size, list[str]]:
    stated = annotation.stated_size
    if annotation.relative:
        return frame, []
    if stated is None or stated == frame or not annotation.boxes:
        return (1, 1), []
    if _fits(annotation, frame) and not _fits(annotation, stated):
        return (1, 1), [MISSTATED]
    if _same_shape(stated, frame):
        return (frame[0] / stated[0], frame[1] / stated[1]), [SCALED]
    raise UnusableBoxes(
        f"its boxes are for {stated[0]:g} x {stated[1]:g} pixels, but it has "
        f"{frame[0]:g} x {frame[1]:g}"
    )


def _same_shape(first: Size, second: Size) -> bool:
    """But for the rounding of a resized image's sides."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second) * _SLACK


def _fits(annotation: Annotation, size: Size) -> bool:
    return all(
        max(each.corners[::2]) <= size[0] + _SLACK and max(each.corners[1::2]) <= size[1] + _SLACK
        for each in annotation.boxes
        if isinstance(each, Box)
    )


def _within(values: list[float], side: float) -> list[float]:
    return [min(max(0.0, value), side) for value in values]


def _turned(
    xs: list[float], ys: list[float], upright: Size, orientation: int
) -> tuple[list[float], list[float]]:
    if orientation > 4:
        xs, ys = ys, xs
    if orientation in (2, 3, 6, 7):
        xs = [upright[0] - xs[1], upright[0] - xs[0]]
    if orientation in (3, 4, 7, 8):
        ys = [upright[1] - ys[1], upright[1] - ys[0]]
    return xs, ys
