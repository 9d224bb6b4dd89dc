"""The model formats, in the order in which a folder is tried against them."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from hubtune.errors import ErrorCode, Refusal

from . import preset, saved_model, tf1_module
from .encoder import Encoder, ModelRequest


class ModelFormat(Protocol):
    @property
    def recognises(self) -> Callable[[Path], bool]: ...

    @property
    def load(self) -> Callable[[ModelRequest], Encoder]: ...


FORMATS: tuple[ModelFormat, ...] = (tf1_module, saved_model, preset)


def load_encoder(request: ModelRequest) -> Encoder:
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
