"""`model.keras`: stock Keras and KerasHub layers, from pixels or texts to probabilities."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from ..images import decode_image
from ..models.encoder import Encoder
from .portable import Portable

FILE = "model.keras"
TOLERANCE = 1e-4


def unfit_because(encoder: Encoder) -> str | None:
    if encoder.format == "keras_hub":
        return None
    return "a .keras file cannot hold a SavedModel or a TF1 module, only a KerasHub or hf:// model"


def write(model: Portable, path: Path) -> None:
    model.as_keras().save(path)


def run(path: Path, model: Portable, inputs: list[Any]) -> NDArray[np.float32]:
    loaded = keras.saving.load_model(path)
    if model.encoder.kind == "text":
        return np.asarray(loaded(tf.constant(inputs)))
    pictures = (tf.cast(decode_image(tf.constant(each)), tf.float32) for each in inputs)
    return np.concatenate([loaded(picture[None]) for picture in pictures])
