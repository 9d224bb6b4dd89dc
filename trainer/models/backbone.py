"""What all KerasHub models share: a backbone, loaded under the strategy."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import keras_hub
import tensorflow as tf

from hubtune.errors import ErrorCode, Refusal

from ..dropout import take_over_dropout
from ..weights import Weight
from .folding import fold_batch_norms
from .model import Model, ModelRequest, backbone_weights
from .sharding import is_large, shard_rows

SUPPORTED = (
    "Supported from Hugging Face: BERT, DistilBERT and RoBERTa to classify text; BART, GPT-2 and "
    "Llama to write it; ViT, DINOv2 and timm's ResNet for images. Also KerasHub presets and TF Hub "
    "models. Others that KerasHub converts are accepted, but untested."
)


def read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def unsupported(config: dict[str, Any]) -> Refusal:
    name = config.get("model_type") or config.get("architecture") or config.get("class_name")
    return Refusal(
        ErrorCode.UNSUPPORTED_ARCHITECTURE,
        f"The model's architecture, {name or 'unnamed in its config.json'}, is not supported.",
        param="model",
        hint=SUPPORTED,
    )


class Preset(Model):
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


def resources_of(tokenizer: keras.Layer) -> list[Any]:
    resource = tf.saved_model.experimental.TrackableResource
    return [
        each
        for each in tf.train.TrackableView(tokenizer).descendants()
        if isinstance(each, resource)
    ]
