"""KerasHub presets, and the Hugging Face and timm checkpoints that KerasHub converts."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from keras_hub.src.utils.preset_utils import get_preset_loader, list_subclasses

from hubtune.errors import ErrorCode, Refusal

from ..dropout import take_over_dropout
from ..weights import Weight
from .encoder import (
    DEFAULT_IMAGE_SIZE,
    Encoder,
    ImageEncoder,
    ModelRequest,
    Tensors,
    TextEncoder,
    backbone_weights,
    image_size_for,
    pool,
)
from .folding import fold_batch_norms
from .sharding import is_large, shard_rows

DEFAULT_MAX_LENGTH = 256
SUPPORTED = (
    "Supported from Hugging Face: BERT, DistilBERT and RoBERTa for text; ViT, DINOv2 and timm's "
    "ResNet for images. Also KerasHub presets of image backbones and text encoders, and TF Hub "
    "models. Other encoders that KerasHub converts are accepted, but untested."
)


def recognises(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def load(request: ModelRequest) -> Encoder:
    config = _read_json(request.folder / "config.json")
    try:
        backbone_class = get_preset_loader(str(request.folder)).check_backbone_class()
    except ValueError as error:
        raise _unsupported(config) from error
    for preprocessor in list_subclasses(keras_hub.models.TextClassifierPreprocessor):
        if preprocessor.backbone_cls is backbone_class:
            return _PresetText(request, preprocessor)
    tokenizers = list_subclasses(keras_hub.tokenizers.Tokenizer)
    if any(tokenizer.backbone_cls is backbone_class for tokenizer in tokenizers):
        raise _unsupported(config)
    return _PresetImage(request, config, backbone_class)


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _unsupported(config: dict[str, Any]) -> Refusal:
    name = config.get("model_type") or config.get("architecture") or config.get("class_name")
    return Refusal(
        ErrorCode.UNSUPPORTED_ARCHITECTURE,
        f"The model's architecture, {name or 'unnamed in its config.json'}, is not supported.",
        param="model",
        hint=SUPPORTED,
    )


class _Preset(Encoder):
    format = "keras_hub"
    mixes_precision = True

    def __init__(self, request: ModelRequest, **options: Any) -> None:
        super().__init__()
        with request.scope():
            self._backbone = keras_hub.models.Backbone.from_preset(
                str(request.folder), dtype=request.precision, **options
            )
            self.weights = backbone_weights(each.value for each in self._backbone.trainable_weights)
            if len(request.embedding_devices) > 1:
                self._shard_embeddings(request.embedding_devices)
        take_over_dropout(self._backbone)
        fold_batch_norms(self._backbone)
        self.kept = [variable.value for variable in self._backbone.weights]

    def regularization_losses(self) -> list[tf.Tensor]:
        return list(self._backbone.losses)

    def _shard_embeddings(self, devices: Sequence[str]) -> None:
        positions = {id(weight.parts[0]): index for index, weight in enumerate(self.weights)}
        for layer in self._backbone._flatten_layers():
            if isinstance(layer, keras.layers.Embedding) and is_large(layer.embeddings.numpy()):
                index = positions[id(layer.embeddings.value)]
                shards = shard_rows(layer.embeddings.numpy(), devices)
                self.weights[index] = Weight(self.weights[index].name, shards)
                layer.call = lambda ids, shards=shards, dtype=layer.compute_dtype, **_: tf.cast(
                    tf.nn.embedding_lookup(shards, ids), dtype
                )


class _PresetImage(_Preset, ImageEncoder):
    def __init__(self, request: ModelRequest, config: dict[str, Any], backbone_class: type) -> None:
        scale, offset, own_size = _input_convention(request.folder)
        size = request.image_size or own_size or DEFAULT_IMAGE_SIZE
        # DINO stretches its position embeddings to any size, and is stored at a costly 518.
        stretches = backbone_class.__name__.startswith("DINO")
        super().__init__(request, **({"image_shape": (size, size, 3)} if stretches else {}))
        shapes = [tuple(each.shape) for each in self._backbone.inputs]
        if len(shapes) != 1 or len(shapes[0]) != 4:
            raise _unsupported(config)
        fixed = None not in shapes[0][1:3]
        self.size = image_size_for(shapes[0][1:3], request.image_size if fixed else size)
        self._scale, self._offset = np.float32(255 * np.asarray(scale)), np.float32(offset)
        self._has_class_token = stretches or backbone_class.__name__.startswith(("ViTB", "DeiT"))

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        pixels = tf.nest.pack_sequence_as(
            self._backbone.input, [images * self._scale + self._offset]
        )
        outputs = self._backbone(pixels, training=False)
        return pool(outputs[:, 0] if self._has_class_token else outputs)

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
    if processor := _read_json(folder / "preprocessor_config.json"):
        normalises = processor.get("do_normalize", True)
        mean = np.asarray(processor.get("image_mean", 0.5) if normalises else 0.0)
        deviation = np.asarray(processor.get("image_std", 0.5) if normalises else 1.0)
        size = processor.get("crop_size") or processor.get("size")
        if isinstance(size, dict):
            size = size.get("height") or size.get("shortest_edge")
        return processor.get("rescale_factor", 1 / 255) / deviation, -mean / deviation, size
    is_keras = "registered_name" in _read_json(folder / "config.json")
    if is_keras and not (folder / "image_converter.json").is_file():
        return 1 / 255, 0.0, None
    converter = get_preset_loader(str(folder)).load_image_converter(keras_hub.layers.ImageConverter)
    if converter is None:
        return 1 / 255, 0.0, None
    scale = 1.0 if converter.scale is None else converter.scale
    offset = 0.0 if converter.offset is None else converter.offset
    return scale, offset, converter.image_size and converter.image_size[0]


class _PresetText(_Preset, TextEncoder):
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
        self.kept += _resources_of(self._preprocessor.tokenizer)
        pooling = _read_json(request.folder / "1_Pooling" / "config.json")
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


def _resources_of(tokenizer: keras.Layer) -> list[Any]:
    resource = tf.saved_model.experimental.TrackableResource
    return [
        each
        for each in tf.train.TrackableView(tokenizer).descendants()
        if isinstance(each, resource)
    ]
