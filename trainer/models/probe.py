"""Try a model on two devices while the job validates, so that it cannot first fail on GPUs."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from hubtune.errors import ErrorCode, Refusal

from ..dropout import keyed_dropout
from ..failures import summary_of
from ..json_files import read_json
from ..training.devices import mirrored_cpus
from ..weights import variables_of
from .branches import can_be_cut
from .language.model import LanguageModel
from .model import KERAS_FORMATS, Capability, ImageEncoder, Model, ModelRequest, TextEncoder
from .registry import load_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFacts:
    capabilities: Capability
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
    rate_factor: float = 1.0
    parameters: int = 0
    """How many numbers can be tuned."""
    adaptable: bool = False
    """LoRA's adapters fit it."""
    cuttable: bool = False
    lacks_keras_tokenizer: bool = False
    hub_config: dict[str, Any] | None = None
    """What names its architecture, if its weights can go back into a Hugging Face checkpoint."""


def _facts_of(model: Model, features: tf.Tensor) -> ModelFacts:
    facts = ModelFacts(model.capabilities, model.format, model.mixes_precision, features.shape[-1])
    return replace(
        facts,
        rate_factor=model.rate_factor,
        parameters=sum(weight.size for weight in model.weights),
        adaptable=isinstance(model, LanguageModel) and bool(model.projections),
        cuttable=can_be_cut(model),
        lacks_keras_tokenizer=isinstance(model, TextEncoder) and not model.has_keras_tokenizer,
        hub_config=_hub_config(model),
    )


def _hub_config(model: Model) -> dict[str, Any] | None:
    if not model.origins:
        return None
    config = read_json(model.origins[0].folder / "config.json")
    return {name: config.get(name) for name in ("model_type", "architecture")}


def probe_model(request: ModelRequest, *, for_tuning: bool) -> tuple[Model, ModelFacts]:
    strategy = mirrored_cpus(2)
    try:
        model = load_model(replace(request, scope=strategy.scope))
        forward = _forward_pass(model)
        # Models of plain Keras layers are spared seconds of tracing, and users the advice to trace.
        tf.get_logger().addFilter(lambda record: "Strategy eagerly" not in record.getMessage())
        traced = model.format not in KERAS_FORMATS
        run = functools.partial(strategy.run, forward)
        features = tf.function(run, autograph=False)() if traced else run()
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        log.warning("The model failed on two devices.", exc_info=True)
        return _probe_one_device(request, f"it fails on several devices ({summary_of(error)})")
    facts = _facts_of(model, strategy.experimental_local_results(features)[0])
    if not model.weights:
        return model, replace(facts, untunable_because="it has no trainable weights")
    if not (for_tuning and traced):
        return model, facts
    try:
        return model, _probe_gradients(strategy, model, facts, forward)
    except Exception as error:
        log.warning("The model's gradients failed on two devices.", exc_info=True)
        why = f"its gradients fail ({summary_of(error)})"
        return model, replace(facts, untunable_because=why, raised=True)


def _forward_pass(model: Model) -> Callable[[], tf.Tensor]:
    if isinstance(model, LanguageModel):
        return lambda: model.target_states(tf.ones([2, 3], tf.int32), tf.ones([2, 2], tf.int32))
    if isinstance(model, TextEncoder):
        tokens = tf.function(model.tokenize, autograph=False)([tf.constant(["one two", "three"])])
        return lambda: model(tokens)
    assert isinstance(model, ImageEncoder)
    return lambda: model(tf.fill([2, *model.size, 3], 0.5))


def _probe_one_device(request: ModelRequest, why: str) -> tuple[Model, ModelFacts]:
    try:
        model = load_model(request)
        features = _forward_pass(model)()
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise Refusal(
            ErrorCode.INVALID_MODEL,
            f"The model cannot be loaded and run: {summary_of(error)}",
            param="model",
            hint="Check that its files are whole. The job's log has the traceback.",
        ) from error
    facts = _facts_of(model, features)
    # A task that reads feature maps runs the model in every step, on every device.
    offered = facts.capabilities & ~Capability.FEATURE_MAPS
    return model, replace(
        facts, capabilities=offered, replicable=False, untunable_because=why, raised=True
    )


def _probe_gradients(
    strategy: tf.distribute.Strategy,
    model: Model,
    facts: ModelFacts,
    forward: Callable[[], tf.Tensor],
) -> ModelFacts:
    variables = variables_of(model.weights)
    sizes = {"tunable": 0, "sparse": 0}

    def differentiate() -> list[tf.Tensor]:
        with tf.GradientTape() as tape, keyed_dropout(0, 0, 0, 2):
            loss = tf.reduce_sum(forward()) + sum(model.regularization_losses())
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
        return replace(facts, untunable_because="no gradient reaches its weights")
    return replace(facts, embedding_share=sizes["sparse"] / sizes["tunable"])
