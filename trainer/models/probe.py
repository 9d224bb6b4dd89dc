"""Try a model on two devices while the job validates, so that it cannot first fail on GPUs."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import tensorflow as tf

from hubtune.errors import ErrorCode, Refusal

from ..dropout import keyed_dropout
from ..failures import summary_of
from ..training.devices import mirrored_cpus
from ..weights import variables_of
from .encoder import Encoder, ImageEncoder, Kind, ModelRequest, TextEncoder
from .registry import load_encoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFacts:
    kind: Kind
    format: str
    mixes_precision: bool
    feature_size: int
    replicable: bool = True
    """It runs under a strategy. If not, one device embeds the examples."""
    untunable_because: str | None = None
    raised: bool = False
    """The verdict comes from an exception, which more memory or another library may cure."""
    embedding_share: float = 0.0
    """The share of the tunable numbers that are in lookup tables."""


def _facts_of(encoder: Encoder, features: tf.Tensor) -> ModelFacts:
    return ModelFacts(encoder.kind, encoder.format, encoder.mixes_precision, features.shape[-1])


def probe_model(request: ModelRequest, *, for_tuning: bool) -> tuple[Encoder, ModelFacts]:
    strategy = mirrored_cpus(2)
    try:
        encoder = load_encoder(replace(request, scope=strategy.scope))
        forward = _forward_pass(encoder)
        # KerasHub models are plain Keras layers, so they are spared seconds of tracing.
        traced = encoder.format != "keras_hub"
        run = functools.partial(strategy.run, forward)
        features = tf.function(run, autograph=False)() if traced else run()
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        log.warning("The model failed on two devices.", exc_info=True)
        return _probe_one_device(request, f"it fails on several devices ({summary_of(error)})")
    model = _facts_of(encoder, strategy.experimental_local_results(features)[0])
    if not encoder.weights:
        return encoder, replace(model, untunable_because="it has no trainable weights")
    if not (for_tuning and traced):
        return encoder, model
    try:
        return encoder, _probe_gradients(strategy, encoder, model, forward)
    except Exception as error:
        log.warning("The model's gradients failed on two devices.", exc_info=True)
        why = f"its gradients fail ({summary_of(error)})"
        return encoder, replace(model, untunable_because=why, raised=True)


def _forward_pass(encoder: Encoder) -> Callable[[], tf.Tensor]:
    if isinstance(encoder, TextEncoder):
        tokens = tf.function(encoder.tokenize, autograph=False)([tf.constant(["one two", "three"])])
        return lambda: encoder(tokens)
    assert isinstance(encoder, ImageEncoder)
    return lambda: encoder(tf.fill([2, *encoder.size, 3], 0.5))


def _probe_one_device(request: ModelRequest, why: str) -> tuple[Encoder, ModelFacts]:
    try:
        encoder = load_encoder(request)
        features = _forward_pass(encoder)()
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise Refusal(
            ErrorCode.INVALID_MODEL,
            f"The model cannot be loaded and run: {summary_of(error)}",
            param="model",
            hint="Check that its files are whole. The job's log has the traceback.",
        ) from error
    model = _facts_of(encoder, features)
    return encoder, replace(model, replicable=False, untunable_because=why, raised=True)


def _probe_gradients(
    strategy: tf.distribute.Strategy,
    encoder: Encoder,
    model: ModelFacts,
    forward: Callable[[], tf.Tensor],
) -> ModelFacts:
    variables = variables_of(encoder.weights)
    sizes = {"tunable": 0, "sparse": 0}

    def differentiate() -> list[tf.Tensor]:
        with tf.GradientTape() as tape, keyed_dropout(0, 0, 0, 2):
            loss = tf.reduce_sum(forward()) + sum(encoder.regularization_losses())
        found = []
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            if gradient is not None:
                sparse = isinstance(gradient, tf.IndexedSlices)
                sizes["tunable"] += variable.shape.num_elements()
                sizes["sparse"] += variable.shape.num_elements() * sparse
                found.append(gradient.values if sparse else gradient)
        return found

    tf.function(lambda: strategy.run(differentiate), autograph=False)()
    if not sizes["tunable"]:
        return replace(model, untunable_because="no gradient reaches its weights")
    return replace(model, embedding_share=sizes["sparse"] / sizes["tunable"])
