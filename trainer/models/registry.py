"""The model formats, in the order in which a folder is tried against them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from hubtune.errors import ErrorCode, Refusal

from ..first_release import stored_pooling
from . import preset, saved_model, sealed_detector, tf1_module
from .branches import Cuttable, masks_in
from .language import t5
from .model import Model, ModelRequest
from .safety import refuse_unsafe
from .text import encoder
from .tuned import TunedWeights
from .vision import convolutional


class ModelFormat(Protocol):
    @property
    def recognises(self) -> Callable[[Path], bool]: ...

    @property
    def load(self) -> Callable[[ModelRequest], Model]: ...


FORMATS: tuple[ModelFormat, ...] = (
    sealed_detector,
    tf1_module,
    saved_model,
    encoder,
    t5,
    convolutional,
    preset,
)


def load_model(request: ModelRequest) -> Model:
    tuned = TunedWeights.beside(request.folder, "backbone")
    model = _load_tuned(request, tuned) if tuned else _load_pretrained(request)
    _cut(model, request, request.masks)
    return model


def _cut(model: Model, request: ModelRequest, masks: Mapping[str, NDArray[Any]] | None) -> None:
    if masks:
        assert isinstance(model, Cuttable)
        with request.scope():
            model.cut(masks)


def _load_tuned(request: ModelRequest, tuned: TunedWeights) -> Model:
    image_size = request.image_size or tuned.about.image_size
    max_length = request.max_length or tuned.about.max_length
    pooling = tuned.about.pooling or stored_pooling(request.folder)
    model = _load_pretrained(
        replace(request, image_size=image_size, max_length=max_length, pooling=pooling)
    )
    model.own_head = None  # It was fitted to other weights.
    _cut(model, request, masks_in(tuned.arrays))
    tuned.apply_to(model)
    return model


def _load_pretrained(request: ModelRequest) -> Model:
    refuse_unsafe(request.folder, "model")
    if request.preprocessor:
        refuse_unsafe(request.preprocessor, "preprocessor")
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
