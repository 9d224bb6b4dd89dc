"""TF2 SavedModels from TF Hub: image models, string embeddings and BERT-style encoders.

`hub.KerasLayer` is a Keras 2 layer, which Keras 3 refuses, so the loaded object is called directly.
"""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow_hub as hub
import tensorflow_text  # noqa: F401  Registers operations that text models use.

from hubtune.errors import ErrorCode, Refusal

from ..dropout import dropout_is_on
from .encoder import (
    Encoder,
    ImageEncoder,
    ModelRequest,
    Tensors,
    TextEncoder,
    backbone_weights,
    image_size_for,
    no_task_fits,
    pool,
)

# Where a model has several outputs, the first of these is its vector.
OUTPUT_NAMES = ("default", "feature_vector", "pooled_output", "outputs", "embedding", "logits")


def recognises(folder: Path) -> bool:
    return (folder / "saved_model.pb").is_file()


def load(request: ModelRequest) -> Encoder:
    with request.scope():
        model = _Callable(hub.load(str(request.folder)))
    spec = model.input_spec
    if isinstance(spec, Mapping) and any(value.dtype.is_integer for value in spec.values()):
        return _TokenEncoder(model, request)
    if isinstance(spec, tf.TensorSpec) and spec.dtype == tf.string:
        return _StringEncoder(model)
    if isinstance(spec, tf.TensorSpec) and spec.shape.rank == 4 and spec.shape[-1] in (3, None):
        return _ImageEncoder(model, request)
    raise no_task_fits(describe_inputs(spec))


def describe_inputs(spec: Any) -> str:
    tensors = [each for each in tf.nest.flatten(spec) if isinstance(each, tf.TensorSpec)]
    described = [f"{each.dtype.name} numbers of shape {each.shape}" for each in tensors]
    return " and ".join(described) or "no input"


def pick_output(outputs: Any) -> tf.Tensor:
    if isinstance(outputs, list | tuple):
        return pick_output(outputs[0])
    if not isinstance(outputs, Mapping):
        return outputs
    floats = [name for name, value in outputs.items() if value.dtype.is_floating]
    names = floats if len(floats) == 1 else [name for name in OUTPUT_NAMES if name in floats]
    if not names:
        raise Refusal(
            ErrorCode.UNSUPPORTED_TASK,
            f"No task fits this model: none of its outputs ({', '.join(sorted(outputs))}) is a "
            "feature vector.",
            param="model",
            hint="Use the model's feature-vector or embedding variant.",
        )
    return outputs[names[0]]


class _Callable:
    """A loaded object's `__call__` or, failing that, its serving signature."""

    def __init__(self, loaded: Any) -> None:
        self.loaded = loaded
        self._takes_training = False
        if callable(loaded):
            self._function = loaded
            traces = loaded.__call__.concrete_functions
            arguments, keywords = traces[0].structured_input_signature
            self.input_spec = arguments[0] if arguments else next(iter(keywords.values()))
            self._takes_training = "training" in inspect.signature(loaded.__call__).parameters
            self.trainable = list(getattr(loaded, "trainable_variables", ()))
            return
        if not loaded.signatures:
            raise no_task_fits("no input")
        signature = loaded.signatures.get("serving_default", next(iter(loaded.signatures.values())))
        named = signature.structured_input_signature[1]
        self.trainable = list(signature.trainable_variables)
        if len(named) == 1:
            [(name, self.input_spec)] = named.items()
            self._function = lambda inputs: signature(**{name: inputs})
        else:
            self.input_spec = named
            self._function = lambda inputs: signature(**inputs)

    def __call__(self, inputs: Any, *, training: bool) -> tf.Tensor:
        options = {"training": training} if self._takes_training else {}
        return pool(pick_output(self._function(inputs, **options)))


class _Loaded(Encoder):
    format = "saved_model"

    def __init__(self, model: _Callable) -> None:
        super().__init__()
        self._model = model
        self.weights = backbone_weights(each for each in model.trainable if each.dtype.is_floating)
        self.kept = [model.loaded]
        # One flag turns on both dropout and batch-norm updates, and the statistics must stay put.
        variables = getattr(model.loaded, "variables", ())
        self._has_batch_norm = any("moving_mean" in variable.name for variable in variables)

    def regularization_losses(self) -> list[tf.Tensor]:
        return [loss() for loss in getattr(self._model.loaded, "regularization_losses", ())]

    def _encode_text(self, inputs: Any) -> tf.Tensor:
        return self._model(inputs, training=dropout_is_on() and not self._has_batch_norm)


class _ImageEncoder(_Loaded, ImageEncoder):
    def __init__(self, model: _Callable, request: ModelRequest) -> None:
        super().__init__(model)
        self.size = image_size_for(model.input_spec.shape[1:3].as_list(), request.image_size)

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        return self._model(as_pixels(images, self._model.input_spec.dtype), training=False)


def as_pixels(images: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Hub models take floats in [0, 1]; the few that take integers want 0 to 255."""
    return tf.cast(tf.round(images * 255) if dtype.is_integer else images, dtype)


class _StringEncoder(_Loaded, TextEncoder):
    def __call__(self, inputs: Tensors) -> tf.Tensor:
        column = self._model.input_spec.shape.rank == 2
        return self._encode_text(inputs["text"][:, None] if column else inputs["text"])


class _TokenEncoder(_Loaded, TextEncoder):
    """A BERT-style encoder, fed by its preprocessing model."""

    def __init__(self, model: _Callable, request: ModelRequest) -> None:
        super().__init__(model)
        if request.preprocessor is None:
            raise Refusal(
                ErrorCode.INVALID_MODEL,
                f"The model takes token ids ({', '.join(sorted(model.input_spec))}), and its "
                "handle does not tell which preprocessing model makes them.",
                param="preprocessor",
                hint="Set `preprocessor` to the handle that the model's page names.",
            )
        self._preprocessor = hub.load(str(request.preprocessor))
        self.kept.append(self._preprocessor)
        self._packs = hasattr(self._preprocessor, "bert_pack_inputs")
        fixed_length = next(iter(model.input_spec.values())).shape[1]
        sample = self._preprocessor(tf.constant([""]))
        if missing := sorted(set(model.input_spec) - set(sample)):
            raise Refusal(
                ErrorCode.INVALID_MODEL,
                f"The preprocessing model does not make the encoder's {', '.join(missing)}.",
                param="preprocessor",
                hint="Set `preprocessor` to the handle that the model's page names.",
            )
        own_length = int(sample[next(iter(model.input_spec))].shape[1])
        self.max_length = fixed_length or (self._packs and request.max_length) or own_length
        if request.max_length not in (None, self.max_length):
            self.warnings.append(
                f"The model takes {self.max_length} tokens; `max_length` is unused."
            )
        if fixed_length is None and "input_mask" in model.input_spec:
            self.mask_name = "input_mask"

    def tokenize(self, segments: Sequence[tf.Tensor]) -> Tensors:
        if self._packs:
            tokens = [self._preprocessor.tokenize(segment) for segment in segments]
            packed = self._preprocessor.bert_pack_inputs(tokens, tf.constant(self.max_length))
        else:
            packed = self._preprocessor(super().tokenize(segments)["text"])
        return {name: packed[name] for name in self._model.input_spec}

    def __call__(self, inputs: Tensors) -> tf.Tensor:
        return self._encode_text(inputs)
