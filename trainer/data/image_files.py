"""Checks an image file, and re-encodes it where `decode_image` would not show it rightly."""

import io
import re
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from hubtune.orders import DataLimits

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".heic", ".heif", ".avif"}  # These cannot be read, but are reported as images.
)
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8[79]a|BM....\0\0\0\0|II\*\0|MM\0\*", re.DOTALL
)
_DAMAGE = (
    OSError,
    SyntaxError,
    ValueError,
    TypeError,
    EOFError,
    LookupError,
    struct.error,
    zlib.error,
)
_SEQUENTIAL, _PROGRESSIVE, _SCAN, _END = {0xC0, 0xC1}, 0xC2, 0xDA, b"\xff\xd9"  # JPEG markers
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_DEFAULT_MAX_PIXELS = DataLimits().max_image_pixels
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# `max_pixels` takes the place of Pillow's own limit, which is below a 200-megapixel photo.
Image.MAX_IMAGE_PIXELS = None
# Pillow warns of odd metadata in pictures that it reads well.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL")


class UnreadableImage(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def has_image_signature(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _SIGNATURE.match(file.read(16)) is not None
    except OSError:
        return False


def decodable_image(content: bytes, max_pixels: int = _DEFAULT_MAX_PIXELS) -> bytes:
    """`content` itself if `decode_image` surely reads it as a person sees it, else a PNG."""
    if not content:
        raise UnreadableImage("it is empty")
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > max_pixels:
                size = f"{image.width} x {image.height}"
                limit = f"the limit of {max_pixels:,} (HUBTUNE_MAX_IMAGE_PIXELS)"
                raise UnreadableImage(f"it has {size} pixels, over {limit}")
            if not _graph_reads(image, content):
                return _as_png(image)
            image.draft(None, (1, 1))  # A JPEG is still read to its end, at an eighth of the size.
            image.load()
            return content
    except _DAMAGE as error:
        if isinstance(error, UnidentifiedImageError):
            if not _SIGNATURE.match(content):
                raise UnreadableImage(
                    "it is not a JPEG, PNG, WebP, BMP, GIF or TIFF image"
                ) from None
            raise UnreadableImage("it is truncated or damaged") from None
        raise UnreadableImage(f"it is truncated or damaged ({error})") from error


def stored_shape(content: bytes) -> tuple[tuple[int, int], int]:
    """The width and height before any turning, and the EXIF orientation. It reads the header."""
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.format == "PNG" and b"eXIf" in content:  # It may follow the pixels.
                return image.size, _orientation(content.partition(b"eXIf")[2])
            return image.size, _orientation(image.info.get("exif"))
    except _DAMAGE as error:
        raise UnreadableImage(f"it is truncated or damaged ({error})") from error


def _graph_reads(image: Image.Image, content: bytes) -> bool:
    """TensorFlow's decoders are stricter than Pillow's, and one failure would end a training."""
    match image.format:
        case "JPEG" | "MPO":
            exif = content[: 2**17].partition(b"Exif\0\0")[2]
            return _is_plain_jpeg(content) and _orientation(exif) == _orientation(
                image.info.get("exif")
            )
        case "PNG":
            return _is_whole_png(content)
        case "WEBP":
            exif = content.partition(b"EXIF")[2][4:]
            still = not getattr(image, "is_animated", False)
            return still and _orientation(exif) == _orientation(image.info.get("exif"))
    # GIF and BMP have many rare forms. As PNG they give the same pixels, and never fail.
    return False


def _is_plain_jpeg(content: bytes) -> bool:
    """Baseline or progressive, with nothing between its segments, and with its end marker."""
    at, markers = 2, set()
    while content[at : at + 1] == b"\xff" and at + 4 <= len(content):
        markers.add(content[at + 1])
        at += 2 + int.from_bytes(content[at + 2 : at + 4])
        if _SCAN not in markers:
            continue
        if _PROGRESSIVE in markers:
            return content.rfind(_END) > at
        # Pillow stops at the last row, but TensorFlow reads on and fails at a stray marker.
        following = _MARKER.search(content, at)
        return bool(markers & _SEQUENTIAL) and following is not None and following[0] == _END
    return False


def _is_whole_png(content: bytes) -> bool:
    """Every chunk has its checksum, and the graph's search for chunks by name finds no other."""
    at, seen = 8, set()
    view = memoryview(content)
    while at + 12 <= len(content):
        end = at + 8 + int.from_bytes(view[at : at + 4])
        name = content[at + 4 : at + 8]
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
            return False
        if name == b"eXIf" and content.find(name) != at + 4:
            return False
        if name == b"IEND":
            return (b"tRNS" in seen) == (b"tRNS" in content.partition(b"IDAT")[0])
        seen.add(name)
        at = end + 4
    return False


def _orientation(exif: bytes | None) -> int:
    tags = Image.Exif()
    try:
        tags.load((exif or b"")[: 2**16])
        value = tags.get(ExifTags.Base.Orientation)
    except _DAMAGE:
        return 1
    return int(value) if value in _TURNS else 1


def _as_png(image: Image.Image) -> bytes:
    image.load()  # This turns a TIFF upright too.
    turn = _TURNS.get(_orientation(image.info.get("exif")))
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if turn is not None:
        image = image.transpose(turn)
    image.info.clear()
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.nan_to_num(np.asarray(image))
    if image.mode.startswith("I;16"):
        scale = 1 / 256
    else:  # These have no fixed white, so take the smallest usual one that holds every value.
        top = float(values.max())
        scale = 255.999 / next(white for white in (1, 255, 65_535, top) if top <= white)
    return Image.fromarray((values * np.float32(scale)).clip(0, 255).astype(np.uint8))
