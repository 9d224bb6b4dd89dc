"""RetinaNet: a backbone's feature maps, a pyramid, and two heads that run on each of its levels."""

import math
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from keras_hub.src.models.retinanet.feature_pyramid import FeaturePyramid
from keras_hub.src.models.retinanet.prediction_head import PredictionHead

from hubtune.reports import Resolved

from ...json_files import read_json
from ...models.model import ImageEncoder, ModelRequest, on_two_or_more
from ...models.registry import load_model
from ...models.tuned import TunedWeights
from ...weights import Arrays, Weight
from .anchors import Anchors, AnchorShapes

NEW_RATE_FACTOR = 10
PRIOR = 0.01
"""Every anchor's first score, so that the background does not swamp the first steps."""
_CLASS_LAYER = "detector/classes/last/"


class RetinaNet:
    def __init__(self, request: ModelRequest, resolved: Resolved, classes: list[str]) -> None:
        backbone = load_model(request)
        assert isinstance(backbone, ImageEncoder)
        assert resolved.input_shape
        self.backbone, self.shape, self._classes = backbone, resolved.input_shape, classes
        self._folder, dtype = request.folder, request.precision
        config = read_json(request.folder / "config.json")
        preset = _detector_config(request.folder)
        shapes = _anchor_shapes(preset)
        maps = backbone.feature_shapes()
        self._pyramid = None
        with request.scope():
            if config.get("class_name") == "RetinaNetBackbone":
                levels, width = [int(name[1:]) for name in sorted(maps)], maps["P3"][-1]
            else:
                # A light backbone gets a light head: the paper's would take most of the time.
                width = min(max(maps["P5"][-1] // 256 * 32, 64), 256)
                top = min(max(int(math.log2(max(self.shape) / shapes.size)), 5), 7)
                levels = list(range(3, top + 1))
                self._pyramid = FeaturePyramid(3, top, False, num_filters=width, dtype=dtype)
                self._pyramid.build(maps)
            self._heads = {
                name: PredictionHead(
                    outputs * shapes.per_place,
                    width,
                    preset.get("pre_logits_num_conv_layers", 4 if width == 256 else 3),
                    use_group_norm=preset.get("use_prediction_head_norm", True),
                    dtype=dtype,
                )
                for name, outputs in (("classes", len(classes)), ("boxes", 4))
            }
            for head in self._heads.values():
                head.build((None, None, None, width))
        self.anchors = Anchors(self.shape, levels, shapes)
        self.weights = _weights_of(self._heads, self._pyramid)
        """Those that the backbone does not have."""

    def start(self, seed: int) -> None:
        """Give the layers their first values: an earlier job's, a preset's, or seeded ones."""
        known = self._earlier_weights() or _preset_weights(self._folder)
        random = np.random.default_rng(seed)
        for weight in self.weights:
            shape = tuple(weight.parts[0].shape)
            if weight.name in known and known[weight.name].shape == shape:
                weight.write(known[weight.name])
            elif len(shape) > 1:
                spread = 0.01 if "/last/" in weight.name else math.sqrt(2 / math.prod(shape[:-1]))
                weight.write(random.normal(0, spread, shape).astype(np.float32))
            elif weight.name.startswith(_CLASS_LAYER):
                weight.write(np.full(shape, math.log(PRIOR / (1 - PRIOR)), np.float32))

    def __call__(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Floats in [0, 1] to each anchor's class logits and box deltas."""
        logits, deltas = on_two_or_more(self.forward, images)
        return logits, deltas

    def forward(self, images: tf.Tensor) -> list[tf.Tensor]:
        maps = self.backbone.feature_maps(images)
        maps = self._pyramid(maps) if self._pyramid else maps
        count, outputs = tf.shape(images)[0], []
        for head, width in zip(self._heads.values(), (len(self._classes), 4), strict=True):
            levels = [tf.reshape(head(maps[name]), [count, -1, width]) for name in sorted(maps)]
            outputs.append(tf.cast(tf.concat(levels, axis=1), tf.float32))
        return outputs

    def _earlier_weights(self) -> Arrays:
        if (earlier := TunedWeights.beside(self._folder, "detector")) is None:
            return {}
        return earlier.arrays if earlier.about.classes == self._classes else _shared(earlier.arrays)


def _weights_of(heads: dict[str, keras.Layer], pyramid: keras.Layer | None) -> list[Weight]:
    """Named by level and place, so that they keep their names when the levels change."""
    layers: dict[str, keras.Layer] = {}
    for name, head in heads.items():
        layers |= {f"{name}/{each.name}": each for each in head.conv_layers}
        layers |= {f"{name}/{each.name}": each for each in head.group_norm_layers}
        layers[f"{name}/last"] = head.prediction_layer
    if pyramid:
        convolutions = *pyramid.lateral_conv_layers.values(), *pyramid.output_conv_layers.values()
        layers |= {f"pyramid/{each.name}": each for each in convolutions}
    return [
        Weight(f"detector/{name}/{variable.name}", [variable.value], NEW_RATE_FACTOR)
        for name, layer in layers.items()
        for variable in layer.trainable_weights
    ]


def _shared(arrays: Arrays) -> Arrays:
    """What serves any classes."""
    return {name: value for name, value in arrays.items() if not name.startswith(_CLASS_LAYER)}


def _detector_config(folder: Path) -> dict[str, Any]:
    task = read_json(folder / "task.json")
    return dict(task["config"]) if task.get("class_name") == "RetinaNetObjectDetector" else {}


def _anchor_shapes(preset: dict[str, Any]) -> AnchorShapes:
    if not (generator := preset.get("anchor_generator", {}).get("config")):
        return AnchorShapes()
    ratios = tuple(generator["aspect_ratios"])
    return AnchorShapes(generator["anchor_size"], generator["num_scales"], ratios)


def _preset_weights(folder: Path) -> Arrays:
    if not _detector_config(folder):
        return {}
    with tf.device("CPU:0"):
        task = keras_hub.models.RetinaNetObjectDetector.from_preset(str(folder), preprocessor=None)
    heads = {"classes": task.classification_head, "boxes": task.box_head}
    return _shared({weight.name: weight.read() for weight in _weights_of(heads, None)})
