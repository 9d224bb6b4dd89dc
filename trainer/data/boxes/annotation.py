"""What every annotation format is read into."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from math import cos, isfinite, radians, sin
from pathlib import Path
from typing import NamedTuple

from ..checks import is_name
from ..collection import Skipped
from ..splitting import SplitName

Size = tuple[float, float]
"""Width and height."""


class Box(NamedTuple):
    origin: str
    label: str
    corners: tuple[float, ...]
    """Left, top, right and bottom, as written."""
    ignored: bool = False
    """A crowd, or marked difficult: finding it is neither right nor wrong."""


@dataclass
class Annotation:
    image: Path
    boxes: list[Box | Skipped]
    split: SplitName | None
    """What the names of its folders, or of its file, say."""
    stated_size: Size | None = None
    relative: bool = False
    """Corners are shares of the image's sides, not pixels."""
    implied: bool = False
    """The image has no annotation file, which in this format says that it shows nothing."""


def numbers_in(values: Iterable[object]) -> tuple[float, ...] | None:
    """None unless all are finite. Some tools write their locale's decimal comma."""
    try:
        numbers = tuple(float(str(value).replace(",", ".")) for value in values)
    except ValueError:
        return None
    return numbers if all(map(isfinite, numbers)) else None


def corners_of(values: object, degrees: object = 0) -> tuple[float, ...] | None:
    """From left, top, width and height."""
    numbers = numbers_in(values) if isinstance(values, list) else None
    if not numbers or len(numbers) != 4:
        return numbers
    left, top, width, height = numbers
    return upright_around((left, top, left + width, top + height), degrees)


def upright_around(corners: tuple[float, ...] | None, degrees: object) -> tuple[float, ...] | None:
    """The box around one that is turned about its centre."""
    if not (corners and (angle := numbers_in([degrees or 0]))):
        return None
    if not angle[0]:
        return corners
    left, top, right, bottom = corners
    along, across = abs(cos(radians(angle[0]))), abs(sin(radians(angle[0])))
    x, y, width, height = (
        (left + right) / 2,
        (top + bottom) / 2,
        abs(right - left),
        abs(bottom - top),
    )
    wide, high = (width * along + height * across) / 2, (width * across + height * along) / 2
    return x - wide, y - high, x + wide, y + high


def size_of(width: object, height: object) -> Size | None:
    """Tools that could not read an image write 0."""
    numbers = numbers_in([width, height])
    return (numbers[0], numbers[1]) if numbers and min(numbers) > 0 else None


def box_of(
    origin: str, label: str, corners: tuple[float, ...] | None, *, ignored: bool = False
) -> Box | Skipped:
    name = unicodedata.normalize("NFC", label.strip().encode(errors="replace").decode())
    if not name or not is_name(name):
        return Skipped(origin, "the box's class is empty, too long for a name, or holds NUL")
    if corners is None or len(corners) != 4:
        return Skipped(origin, "the box does not have four numbers")
    return Box(origin, name, corners, ignored)
