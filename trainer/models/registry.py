"""The model formats, in the order in which a folder is tried against them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from hubtune.errors import ErrorCode, Refusal

from . import preset, saved_model, tf1_module
from .encoder import Encoder, ModelRequest
from .tuned import TunedWeights


class ModelFormat(Protocol):
    @property
    def recognises(self) -> Callable[[Path], bool]: ...

    @property
    def load(self) -> Callable[[ModelRequest], Encoder]: ...


FORMATS: tuple[ModelFormat, ...] = (tf1_module, saved_model, preset)


def load_encoder(request: ModelRequest) -> Encoder:
    tuned = TunedWeights.beside(request.folder, "backbone")
    if tuned is None:
        return _load_pretrained(request)
    image_size = request.image_size or tuned.about.image_size
    max_length = request.max_length or tuned.about.max_length
    encoder = _load_pretrained(replace(request, image_size=image_size, max_length=max_length))
    tuned.apply_to(encoder)
    return encoder


def _load_pretrained(request: ModelRequest) -> Encoder:
    for model_format in FORMATS:
        if model_format.recognises(request.folder):
            return model_format.load(request)
    raise Refusal(
        ErrorCode.INVALID_MODEL,
        "The handle is not a model: it has no saved_model.pb and no config.json.",
        param="model",
        hint="Give a TF Hub or Kaggle model URL, an hf:// handle, or a folder or archive that "
        "holds a SavedModel or a KerasHub preset.",
    )
