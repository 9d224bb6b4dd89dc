"""TF2 SavedModels from TF Hub: image models, string embeddings and BERT-style encoders.

`hub.KerasLayer` is a Keras 2 layer, which Keras 3 refuses, so the loaded object is called directly.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow_hub as hub
import tensorflow_text  # noqa: F401  Registers operations that text models use.

from hubtune.errors import ErrorCode, Refusal

from ..dropout import dropout_is_on
from .model import (
    ImageEncoder,
    Model,
    ModelRequest,
    Tensors,
    TextEncoder,
    backbone_weights,
    image_size_for,
    no_task_fits,
    pool,
)
from .resharding import Resharded, tables_of
from .signatures import as_pixels, describe_inputs, pick_output, takes_images, takes_texts

# The order of the list that early BERT encoders take.
BERT_INPUTS = ("input_word_ids", "input_mask", "input_type_ids")


def recognises(folder: Path) -> bool:
    return (folder / "saved_model.pb").is_file()


def load(request: ModelRequest) -> Model:
    if len(request.embedding_devices) > 1:
        on_chief = _load(replace(request, scope=nullcontext))
        if isinstance(on_chief, TextEncoder) and on_chief.shard_tables(request):
            return on_chief
    return _load(request)


def _load(request: ModelRequest) -> "_Loaded":
    with request.scope():
        model = _Callable(hub.load(str(request.folder)))
    spec = model.input_spec
    if isinstance(spec, Mapping) and any(value.dtype.is_integer for value in spec.values()):
        return _TokenEncoder(model, request)
    if takes_texts(spec):
        return _StringEncoder(model)
    if takes_images(spec):
        return _ImageEncoder(model, request)
    raise no_task_fits(describe_inputs(spec))


class _Callable:
    """A loaded object's `__call__` or, failing that, its serving signature."""

    def __init__(self, loaded: Any) -> None:
        self.loaded = loaded
        self._takes_training = False
        if traces := getattr(getattr(loaded, "__call__", None), "concrete_functions", None):  # noqa: B004
            self._use_call(traces)
        else:
            self._use_signature()
        # Callers see one tensor or a dictionary, however the model wants them wrapped.
        self.input_spec: Any = self._structure
        specs = tf.nest.flatten(self._structure)
        if len(specs) == 1:
            self.input_spec = specs[0]
        elif isinstance(self._structure, list | tuple) and len(specs) == len(BERT_INPUTS):
            self.input_spec = dict(zip(BERT_INPUTS, specs, strict=True))

    def _use_call(self, traces: Sequence[Any]) -> None:
        arguments, keywords = traces[0].structured_input_signature
        self._structure = arguments[0] if arguments else next(iter(keywords.values()), None)
        self._function = self.loaded
        parameters = self.loaded.__call__.function_type.parameters
        self._takes_training = "training" in parameters or "training" in keywords
        self.trainable = list(getattr(self.loaded, "trainable_variables", ()))

    def _use_signature(self) -> None:
        if not (signatures := self.loaded.signatures):
            raise no_task_fits("no input")
        signature = signatures.get("serving_default", next(iter(signatures.values())))
        self._structure = signature.structured_input_signature[1]
        self._function = lambda inputs: signature(**inputs)
        self.trainable = list(signature.trainable_variables)

    def __call__(self, inputs: Any, *, training: bool) -> tf.Tensor:
        if not isinstance(inputs, Mapping):
            inputs = tf.nest.pack_sequence_as(self._structure, [inputs])
        elif not isinstance(self._structure, Mapping):
            inputs = tf.nest.pack_sequence_as(self._structure, [*map(inputs.get, BERT_INPUTS)])
        options = {"training": training} if self._takes_training else {}
        return pool(pick_output(self._function(inputs, **options)))


class _Loaded(Model):
    format = "saved_model"

    def __init__(self, model: _Callable) -> None:
        super().__init__()
        self._model = model
        self.weights = backbone_weights(each for each in model.trainable if each.dtype.is_floating)
        self.kept = [model.loaded]
        # One flag turns on both dropout and batch-norm updates, and the statistics must stay put.
        variables = getattr(model.loaded, "variables", ())
        self._has_batch_norm = any("moving_mean" in variable.name for variable in variables)
        self._penalties = list(getattr(model.loaded, "regularization_losses", ()))
        self._calls: dict[bool, Callable[..., tf.Tensor]] = {
            training: partial(model, training=training) for training in (False, True)
        }

    def regularization_losses(self) -> list[tf.Tensor]:
        return [penalty() for penalty in self._penalties]

    def shard_tables(self, request: ModelRequest) -> bool:
        """Move the weights to the parameter servers, if there is a large table among them."""

        def trace(function: Callable[..., tf.Tensor], *specs: Any) -> Any:
            return tf.function(function, autograph=False).get_concrete_function(*specs)

        calls = {flag: trace(call, self._model.input_spec) for flag, call in self._calls.items()}
        if not (tables := tables_of(calls[False], self.weights)):
            return False
        moved = Resharded(self.weights, tables, request)
        self.weights = moved.weights
        self._calls = {flag: moved.replay(call) for flag, call in calls.items()}
        self._penalties = [moved.replay(trace(lambda p=p: p())) for p in self._penalties]
        return True

    def _encode_text(self, inputs: Any) -> tf.Tensor:
        return self._calls[dropout_is_on() and not self._has_batch_norm](inputs)


class _ImageEncoder(_Loaded, ImageEncoder):
    def __init__(self, model: _Callable, request: ModelRequest) -> None:
        super().__init__(model)
        self.size = image_size_for(model.input_spec.shape[1:3].as_list(), request.image_size)

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        return self._model(as_pixels(images, self._model.input_spec.dtype), training=False)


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
        specs = self._model.input_spec.items()
        # A packer that takes the length as a tensor does not know its own width.
        return {
            name: tf.ensure_shape(tf.cast(packed[name], spec.dtype), [None, self.max_length])
            for name, spec in specs
        }

    def __call__(self, inputs: Tensors) -> tf.Tensor:
        return self._encode_text(inputs)
