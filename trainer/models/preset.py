"""KerasHub presets, and the Hugging Face and timm checkpoints that KerasHub converts."""

import base64
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from keras_hub.src.utils.preset_utils import get_preset_loader, list_subclasses

from hubtune.errors import ErrorCode, Refusal

from .backbone import Preset, read_json, resources_of, unsupported
from .language import LanguageModel
from .model import (
    DEFAULT_IMAGE_SIZE,
    ImageEncoder,
    Model,
    ModelRequest,
    Tensors,
    TextEncoder,
    image_size_for,
    pool,
)

DEFAULT_MAX_LENGTH = 256
PYRAMID_LEVELS = ("P3", "P4", "P5")


def recognises(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def load(request: ModelRequest) -> Model:
    config = read_json(request.folder / "config.json")
    try:
        backbone_class = get_preset_loader(str(request.folder)).check_backbone_class()
    except ValueError as error:
        raise unsupported(config) from error
    for preprocessor in list_subclasses(keras_hub.models.TextClassifierPreprocessor):
        if preprocessor.backbone_cls is backbone_class:
            return _PresetText(request, preprocessor)
    for task in list_subclasses(keras_hub.models.CausalLM):
        if task.backbone_cls is backbone_class:
            return LanguageModel(request, config, task)
    tokenizers = list_subclasses(keras_hub.tokenizers.Tokenizer)
    if any(tokenizer.backbone_cls is backbone_class for tokenizer in tokenizers):
        raise unsupported(config)
    return _PresetImage(request, config, backbone_class)


class _PresetImage(Preset, ImageEncoder):
    def __init__(self, request: ModelRequest, config: dict[str, Any], backbone_class: type) -> None:
        scale, offset, own_size = _input_convention(request.folder)
        size = request.image_size or own_size or DEFAULT_IMAGE_SIZE
        # DINO stretches its position embeddings to any size, and is stored at a costly 518.
        stretches = backbone_class.__name__.startswith("DINO")
        super().__init__(request, **({"image_shape": (size, size, 3)} if stretches else {}))
        shapes = [tuple(each.shape) for each in self._backbone.inputs]
        if len(shapes) != 1 or len(shapes[0]) != 4:
            raise unsupported(config)
        fixed = None not in shapes[0][1:3]
        self.size = image_size_for(shapes[0][1:3], request.image_size if fixed else size)
        self._scale, self._offset = np.float32(255 * np.asarray(scale)), np.float32(offset)
        self._has_class_token = stretches or backbone_class.__name__.startswith(("ViTB", "DeiT"))
        levels = getattr(self._backbone, "pyramid_outputs", None) or {}
        self.has_pyramid = not fixed and set(PYRAMID_LEVELS) <= set(levels)

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        outputs = self._run(self._backbone, images)
        if isinstance(outputs, dict):  # A detector's pyramid.
            outputs = outputs[PYRAMID_LEVELS[-1]]
        return pool(outputs[:, 0] if self._has_class_token else outputs)

    def feature_maps(self, images: tf.Tensor) -> Tensors:
        return dict(self._run(self._pyramid, images))

    def feature_shapes(self) -> dict[str, tuple[Any, ...]]:
        return {name: tuple(each.shape) for name, each in self._pyramid.output.items()}

    @cached_property
    def _pyramid(self) -> keras.Model:
        if isinstance(self._backbone.output, dict):
            return self._backbone
        levels = self._backbone.pyramid_outputs
        return keras.Model(self._backbone.input, {name: levels[name] for name in PYRAMID_LEVELS})

    def _run(self, model: keras.Model, images: tf.Tensor) -> Any:
        pixels = tf.nest.pack_sequence_as(model.input, [images * self._scale + self._offset])
        return model(pixels, training=False)

    def keras_features(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        rescale = keras.layers.Rescaling((self._scale / 255).tolist(), self._offset.tolist())
        pixels = tf.nest.pack_sequence_as(self._backbone.input, [rescale(inputs)])
        outputs = self._backbone(pixels)
        if self._has_class_token:
            return outputs[:, 0]
        return keras.ops.mean(outputs, axis=tuple(range(1, outputs.ndim - 1)))


def _input_convention(folder: Path) -> tuple[Any, Any, int | None]:
    """The scale and offset for pixels from 0 to 255, and the size that the model was trained at."""
    # KerasHub converts the weights of transformers' image models, but not their preprocessing.
    if processor := read_json(folder / "preprocessor_config.json"):
        normalises = processor.get("do_normalize", True)
        mean = np.asarray(processor.get("image_mean", 0.5) if normalises else 0.0)
        deviation = np.asarray(processor.get("image_std", 0.5) if normalises else 1.0)
        size = processor.get("crop_size") or processor.get("size")
        if isinstance(size, dict):
            size = size.get("height") or size.get("shortest_edge")
        return processor.get("rescale_factor", 1 / 255) / deviation, -mean / deviation, size
    is_keras = "registered_name" in read_json(folder / "config.json")
    if is_keras and not (folder / "image_converter.json").is_file():
        return 1 / 255, 0.0, None
    converter = get_preset_loader(str(folder)).load_image_converter(keras_hub.layers.ImageConverter)
    if converter is None:
        return 1 / 255, 0.0, None
    scale = 1.0 if converter.scale is None else converter.scale
    offset = 0.0 if converter.offset is None else converter.offset
    return scale, offset, converter.image_size and converter.image_size[0]


class _PresetText(Preset, TextEncoder):
    mask_name = "padding_mask"

    def __init__(self, request: ModelRequest, preprocessor_class: Any) -> None:
        super().__init__(request)
        longest = self._backbone.max_sequence_length
        if (request.max_length or 0) > longest:
            raise Refusal(
                ErrorCode.INVALID_HYPERPARAMETER,
                f"The model reads at most {longest} tokens, not {request.max_length}.",
                param="hyperparameters.max_length",
                hint=f"Set `max_length` to {longest} or less.",
            )
        self.max_length = request.max_length or min(longest, DEFAULT_MAX_LENGTH)
        self._preprocessor = preprocessor_class.from_preset(
            str(request.folder), sequence_length=self.max_length
        )
        # A tokenizer makes its tables when first traced; an export must find them made.
        tf.function(self.tokenize, autograph=False)([tf.constant([""])])
        self.kept += resources_of(self._preprocessor.tokenizer)
        pooling = read_json(request.folder / "1_Pooling" / "config.json")
        self._first_token = bool(pooling.get("pooling_mode_cls_token"))

    def tokenize(self, segments: Sequence[tf.Tensor]) -> Tensors:
        packed = self._preprocessor(x=tuple(segments))
        return {name: packed[name] for name in {*self._backbone.input, self.mask_name}}

    def __call__(self, inputs: Tensors) -> tf.Tensor:
        tokens = tf.cast(self._sequence(inputs, training=False), tf.float32)
        mask = tf.cast(inputs[self.mask_name], tf.float32)[..., None]
        pooled = tokens[:, 0] if self._first_token else tf.reduce_sum(tokens * mask, axis=1)
        return tf.math.l2_normalize(pooled, axis=-1)

    def keras_features(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        _keep_vocabulary_in_config(self._preprocessor.tokenizer)
        packed = self._preprocessor(x=inputs)
        tokens = self._sequence(packed)
        mean = keras.layers.GlobalAveragePooling1D()
        pooled = tokens[:, 0] if self._first_token else mean(tokens, mask=packed[self.mask_name])
        return keras.layers.UnitNormalization()(pooled)

    def _sequence(self, inputs: Tensors, **options: bool) -> tf.Tensor:
        outputs = self._backbone({name: inputs[name] for name in self._backbone.input}, **options)
        return outputs["sequence_output"] if isinstance(outputs, dict) else outputs


def _keep_vocabulary_in_config(tokenizer: keras.Layer) -> None:
    """Keras traces a functional model while loading it, before it reads the vocabulary files."""
    config = tokenizer.get_config()
    for name in {"vocabulary", "merges", "proto"} & set(config):
        value = getattr(tokenizer, name)
        config[name] = base64.b64encode(value).decode() if isinstance(value, bytes) else value
    tokenizer.get_config = config.copy
