"""What a model's files say of the pixels that it takes."""

from pathlib import Path
from typing import Any, NamedTuple

import keras_hub
import numpy as np
from keras_hub.src.utils.preset_utils import get_preset_loader

from hubtune.reports import Resizing

from ...json_files import read_json
from ..backbone import is_keras_preset

_PILLOW_BILINEAR = 2
_SHARP_FILTERS = (1, 3, "bicubic", "lanczos", "lanczos3", "lanczos5")
_CONVNEXT_STRETCHES_FROM = 384


class Processor(NamedTuple):
    scale: Any = 1 / 255
    offset: Any = 0.0
    """With `scale`, for pixels from 0 to 255."""
    size: int | None = None
    resizing: Resizing = Resizing()


def read_processor(folder: Path) -> Processor:
    config = read_json(folder / "config.json")
    if described := read_json(folder / "preprocessor_config.json"):
        return _of_transformers(described)
    if "pretrained_cfg" in config:
        return _of_timm(config["pretrained_cfg"])
    if is_keras_preset(config) and not (folder / "image_converter.json").is_file():
        return Processor()
    converter = get_preset_loader(str(folder)).load_image_converter(keras_hub.layers.ImageConverter)
    if converter is None:
        return Processor()
    return Processor(
        1.0 if converter.scale is None else converter.scale,
        0.0 if converter.offset is None else converter.offset,
        converter.image_size and converter.image_size[0],
        _resizing(converter.interpolation, keeps_aspect=converter.crop_to_aspect_ratio),
    )


def _resizing(filter_: object, **fields: Any) -> Resizing:
    return Resizing(interpolation="bicubic" if filter_ in _SHARP_FILTERS else "bilinear", **fields)


def _of_timm(described: dict[str, Any]) -> Processor:
    mean, deviation = np.asarray(described["mean"]), np.asarray(described["std"])
    resizing = _resizing(
        described.get("interpolation", "bicubic"),
        keeps_aspect=described.get("crop_mode", "center") == "center",
        crop_share=min(described.get("crop_pct") or 0.875, 1),
        rounds_margin=True,
    )
    return Processor(1 / 255 / deviation, -mean / deviation, described["input_size"][1], resizing)


def _of_transformers(described: dict[str, Any]) -> Processor:
    kind = described.get("image_processor_type") or described.get("feature_extractor_type") or ""
    normalises = described.get("do_normalize", True)
    mean = np.asarray(described.get("image_mean", 0.5) if normalises else 0.0)
    deviation = np.asarray(described.get("image_std", 0.5) if normalises else 1.0)
    factor = described.get("rescale_factor", 1 / 255) if described.get("do_rescale", True) else 1
    scaled, share = described.get("size") or 224, 1.0
    # A bare number is the shorter side to some processors, and both sides to the others.
    keeps_aspect = kind.startswith(("ConvNext", "Bit", "CLIP"))
    if isinstance(scaled, dict):
        keeps_aspect = bool(scaled.get("shortest_edge"))
    size = _side(scaled)
    if kind.startswith("ConvNext"):
        keeps_aspect = size < _CONVNEXT_STRETCHES_FROM
        share = (described.get("crop_pct") or 0.875) if keeps_aspect else 1.0
    elif described.get("do_center_crop") and described.get("crop_size"):
        size = _side(described["crop_size"])
        share = min(size / _side(scaled), 1)
    filter_ = described.get("resample", _PILLOW_BILINEAR)
    resizing = _resizing(filter_, keeps_aspect=keeps_aspect, crop_share=share)
    return Processor(factor / deviation, -mean / deviation, size, resizing)


def _side(size: dict[str, int] | int) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]
