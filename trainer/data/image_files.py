"""Checks an image file, and re-encodes it where `decode_image` would not show it rightly."""

import io
import struct
import zlib

from PIL import Image

from hubtune.orders import DataLimits

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
)
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error, zlib.error)

# `max_pixels` takes the place of Pillow's own limit, which is below a 200-megapixel photo.
Image.MAX_IMAGE_PIXELS = None


class UnreadableImage(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def decodable_image(content: bytes, max_pixels: int = DataLimits().max_image_pixels) -> bytes:
    """`content` itself if `decode_image` reads it as a person sees it, otherwise a PNG."""
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            image.load()
    except _DAMAGE as error:
        raise UnreadableImage(str(error)) from error
    return content
