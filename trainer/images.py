"""Image files to pixels as a person sees them, in graph operations that an export can hold.

`data/image_files.py` knows which files this reads rightly, and re-encodes the others.
"""

import tensorflow as tf

_ORIENTATION_TAG = 0x0112
_SEGMENT_BYTES = 65_536


@tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)  # type: ignore[untyped-decorator]
def decode_image(encoded: tf.Tensor) -> tf.Tensor:
    """A JPEG, PNG, WebP, GIF or BMP file as uint8 [height, width, 3].

    The picture is upright, transparency shows white, and an animation gives its first frame.
    """
    decoders = {b"\xff\xd8": _jpeg, b"\x89P": _png, b"RI": _webp, b"GI": _gif, b"BM": _bmp}
    # With no match, argmax gives the JPEG operation, whose error says the format is unknown.
    matches = tf.equal(tf.strings.substr(encoded, 0, 2), list(decoders))
    pixels, exif = tf.switch_case(
        tf.argmax(tf.cast(matches, tf.int32), output_type=tf.int32),
        [lambda decode=decode: decode(encoded) for decode in decoders.values()],
    )
    pixels = tf.cond(tf.equal(exif, b""), lambda: pixels, lambda: _upright(pixels, exif))
    return tf.ensure_shape(pixels, [None, None, 3])


def _jpeg(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    # The default method is a few levels away from what every other decoder gives.
    pixels = tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")
    return pixels, _after(tf.strings.substr(encoded, 0, 2 * _SEGMENT_BYTES), b"Exif\0\0")


def _png(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return _on_white(tf.io.decode_png(encoded, channels=4)), _after(encoded, b"eXIf")


def _webp(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    pixels = tf.io.decode_webp(encoded, channels=0)[0]
    pixels = tf.cond(tf.shape(pixels)[2] > 3, lambda: _on_white(pixels), lambda: pixels)
    chunk = _slice(_after(encoded, b"EXIF"), 4, _SEGMENT_BYTES)
    prefixed = tf.equal(tf.strings.substr(chunk, 0, 4), b"Exif")
    return pixels, _slice(chunk, tf.where(prefixed, 6, 0), _SEGMENT_BYTES)


def _gif(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.raw_ops.DecodeImage(
        contents=encoded, channels=3, expand_animations=False
    ), tf.constant(b"")


def _bmp(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.io.decode_bmp(encoded, channels=3), tf.constant(b"")


def _on_white(rgba: tf.Tensor) -> tf.Tensor:
    def blend() -> tf.Tensor:
        ink = tf.cast(255 - rgba[..., :3], tf.int32) * tf.cast(rgba[..., 3:], tf.int32)
        return tf.cast(255 - (ink + 127) // 255, tf.uint8)

    return tf.cond(tf.reduce_min(rgba[..., 3]) < 255, blend, lambda: rgba[..., :3])


def _upright(pixels: tf.Tensor, exif: tf.Tensor) -> tf.Tensor:
    orientation = _orientation(exif)

    def turn() -> tf.Tensor:
        turned = tf.transpose(pixels, tf.where(orientation > 4, [1, 0, 2], [0, 1, 2]))
        # Whether to reverse the rows and the columns then, for orientations 1 to 8.
        flips = tf.gather([[0, 0], [0, 1], [1, 1], [1, 0]] * 2, orientation - 1)
        return tf.reverse(turned, tf.where(flips)[:, 0])

    return tf.cond((orientation > 1) & (orientation <= 8), turn, lambda: pixels)


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """The orientation in an EXIF block's first directory, or 0. A damaged block cannot fail."""
    octets = _octets(exif, _SEGMENT_BYTES)
    order = tf.strings.substr(exif, 0, 4)
    big_endian = tf.equal(order, b"MM\0*")

    def short(at: tf.Tensor) -> tf.Tensor:
        pair = tf.gather(octets, tf.minimum(at[..., None] + [0, 1], _SEGMENT_BYTES - 1))
        return tf.reduce_sum(pair * tf.where(big_endian, [256, 1], [1, 256]), -1)

    directory = short(tf.where(big_endian, 6, 4))
    entries = directory + 2 + 12 * tf.range(short(directory))
    values = tf.where(tf.equal(short(entries), _ORIENTATION_TAG), short(entries + 8), 0)
    return tf.where(big_endian | tf.equal(order, b"II*\0"), tf.reduce_max(values), 0)


def _after(content: tf.Tensor, marker: bytes) -> tf.Tensor:
    """What follows the first `marker`, or nothing."""
    parts = tf.raw_ops.StringSplitV2(input=content[None], sep=marker, maxsplit=1).values
    return tf.strings.reduce_join(parts[1:])


def _slice(content: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    return tf.strings.substr(content, tf.minimum(start, tf.strings.length(content)), length)


def _octets(content: tf.Tensor, count: int) -> tf.Tensor:
    """The first `count` bytes as int32, padded with zeros."""
    return tf.cast(tf.io.decode_raw(content, tf.uint8, fixed_length=count), tf.int32)
