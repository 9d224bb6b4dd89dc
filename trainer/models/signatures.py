"""TF Hub's conventions for what a saved model takes and gives, in TF1 and TF2 alike."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from hubtune.errors import ErrorCode, Refusal

# Where a model has several outputs, the first of these is its vector.
OUTPUT_NAMES = ("default", "feature_vector", "pooled_output", "outputs", "embedding", "logits")


def takes_texts(spec: Any) -> bool:
    return isinstance(spec, tf.TensorSpec) and spec.dtype == tf.string


def takes_images(spec: Any) -> bool:
    return isinstance(spec, tf.TensorSpec) and spec.shape.rank == 4 and spec.shape[-1] in (3, None)


def describe_inputs(spec: Any) -> str:
    tensors = [each for each in tf.nest.flatten(spec) if isinstance(each, tf.TensorSpec)]
    described = [
        f"{each.dtype.name} values" + (f" of shape {each.shape}" if each.shape.rank else "")
        for each in tensors
    ]
    return " and ".join(described) or "no input"


def as_pixels(images: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Hub models take floats in [0, 1]; the few that take integers want 0 to 255."""
    return tf.cast(tf.round(images * 255) if dtype.is_integer else images, dtype)


def pick_output(outputs: Any) -> Any:
    if isinstance(outputs, list | tuple):
        return pick_output(outputs[0])
    if not isinstance(outputs, Mapping):
        return outputs
    floats = [
        name
        for name, value in outputs.items()  # BERT's `encoder_outputs` is a list.
        if not tf.nest.is_nested(value) and value.dtype.is_floating
    ]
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
