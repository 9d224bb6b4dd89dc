"""A classifier's automatic settings: from the model and the data's size, never the devices."""

import math
import statistics
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubtune.reports import Phase, Resolved
from hubtune.spec import Hyperparameters

from ...models.model import Capability
from ...models.probe import ModelFacts
from ...training.batches import divide_up
from ..planning import (
    TUNE_RATE,
    clamp,
    decay_for,
    for_optimizer,
    given,
    invalid,
    plan_phase,
    resolve_plan,
    text_rate,
    will_tune,
)
from ..task import Inspection

HEAD_STEPS = 1000
HEAD_RATE = 0.1
"""Divided by the square root of the feature size, which is the length of a scaled feature."""
HEAD_DECAY = 2000
"""Divided by the number of examples, as a fixed prior weighs less against more data."""
NUMBER_PACE = 0.25
"""On the head's rate. A squared error has no flat side, so every long step shows as noise."""
COSINE_PACE = 0.5
"""On the rate of tuning. The model already does nearly this task, and has much to forget."""
TUNE_STEPS = {Capability.IMAGES: 150, Capability.TEXTS: 600}
EMBEDDING_RATE = 1e-3
"""For a model that is nearly all lookup table: each row is seen in few steps."""
ENOUGH_TO_TUNE_ON = 32
"""Examples a class, as a harmonic mean, which the rarest classes decide. With fewer, tuning is as
likely to lose to the head as to beat it."""


def resolve_classifier(asked: Hyperparameters, inspection: Inspection) -> Resolved:
    model, data = inspection.model, inspection.data
    tunes, phases = will_tune(asked, model), []
    by_cosine = inspection.settings.get("pairing") == "cosine"
    is_fitted = inspection.settings.get("own_head", False) or by_cosine
    if is_fitted and tunes and asked.head_epochs is None:
        asked = asked.model_copy(update={"head_epochs": 0})
    if asked.head_epochs != 0:
        pace = NUMBER_PACE if data.values else 1
        head = _head_phase(asked, model, data.train, pace, last=not tunes, is_fitted=is_fitted)
        phases += [Phase(name="features"), head]
    if tunes:
        after_step, pace = phases[-1].last_step if phases else 0, COSINE_PACE if by_cosine else 1
        phases.append(_tune_phase(asked, model, data.train, pace, after_step))
    return resolve_plan(asked, inspection, phases, **_of_the_target(asked, inspection))


def _of_the_target(asked: Hyperparameters, inspection: Inspection) -> dict[str, Any]:
    model, data = inspection.model, inspection.data
    counts = np.array([*data.class_counts.get("train", {}).values()], np.int64)
    if not (data.values or inspection.settings.get("multi_label")):
        by_accuracy = {"best_metric": asked.best_metric or "accuracy", "selection": "best"}
        return {
            "margin": _margin(asked, model, len(counts)),
            "class_weight": _class_weights(asked, counts, data.classes),
            **_selection(asked, counts, "balanced_accuracy"),
            **(by_accuracy if isinstance(asked.class_weight, dict) else {}),
        }
    # A crop may cut off what a label names, or what a number counts.
    augment = will_tune(asked, model) and (asked.flips if asked.augment is None else asked.augment)
    if not data.values:
        return {"augment": augment, **_selection(asked, counts[counts > 0], "macro_f1")}
    # Then the export never ranks the validation pairs worse than the cosine did.
    has_cosine = bool(inspection.settings.get("pairing"))
    best = asked.best_metric or ("spearman" if has_cosine else "rmse")
    return {"augment": augment, "best_metric": best, "scores_start": has_cosine}


def _selection(asked: Hyperparameters, counts: NDArray[np.int64], usual: str) -> dict[str, str]:
    if asked.best_metric:
        return {"best_metric": asked.best_metric, "selection": "best"}
    is_scarce = statistics.harmonic_mean(counts.tolist()) < ENOUGH_TO_TUNE_ON
    selection = "proven" if is_scarce and asked.fine_tune is not True else "latest"
    return {"best_metric": usual, "selection": selection}


def _head_phase(
    asked: Hyperparameters,
    model: ModelFacts,
    count: int,
    pace: float,
    *,
    last: bool,
    is_fitted: bool,
) -> Phase:
    batch_size = asked.batch_size or clamp(2 ** round(math.log2(count / 24)), 16, 256)
    epochs = asked.head_epochs or clamp(HEAD_STEPS / divide_up(count, batch_size), 3, 40)
    rate = for_optimizer(pace * HEAD_RATE / math.sqrt(model.feature_size), asked.optimizer)
    decay = min(HEAD_DECAY / count, 3)
    if is_fitted:  # Long steps and decay would wipe out what it knows.
        rate, decay = rate / 10, 0
    if last:
        epochs, rate = asked.epochs or epochs, asked.learning_rate or rate
    phase = plan_phase("head", 0, count, epochs, batch_size, rate, decay_for(asked, decay))
    # Clipping would take the weight off rare classes, whose examples have the long gradients.
    phase.clips = asked.clip_norm is not None
    return phase


def _tune_phase(
    asked: Hyperparameters, model: ModelFacts, count: int, pace: float, after_step: int
) -> Phase:
    batch_size = asked.batch_size or 32
    steps = TUNE_STEPS[model.capabilities & Capability.INPUTS]
    epochs = asked.epochs or clamp(steps / divide_up(count, batch_size), 2, 10)
    rate = asked.learning_rate or for_optimizer(pace * _tune_rate(model), asked.optimizer)
    return plan_phase("tune", after_step, count, epochs, batch_size, rate, decay_for(asked, 0.01))


def _tune_rate(model: ModelFacts) -> float:
    if model.embedding_share > 0.9:
        return EMBEDDING_RATE
    is_text = Capability.TEXTS in model.capabilities
    return text_rate(model.feature_size) if is_text else TUNE_RATE


def _margin(asked: Hyperparameters, model: ModelFacts, classes: int) -> float:
    """A fitted head already gets most training texts right, which leaves tuning little to learn.

    Images have augmentation for that. It gains accuracy at some cost in validation loss.
    """
    is_text = Capability.TEXTS in model.capabilities
    helps = is_text and asked.head_epochs != 0 and asked.best_metric != "loss"
    return given(asked.margin, math.log(classes) * helps) * will_tune(asked, model)


def _class_weights(
    asked: Hyperparameters, counts: NDArray[np.int64], classes: list[str]
) -> dict[str, float] | None:
    if asked.class_weight is None and (
        asked.best_metric in ("accuracy", "loss") or not np.ptp(counts)
    ):
        return None
    if asked.class_weight is None or asked.class_weight == "balanced":
        return dict(zip(classes, (counts.mean() / counts).tolist(), strict=True))
    if unknown := sorted(set(asked.class_weight) - set(classes)):
        raise invalid(
            "class_weight",
            f"`class_weight` names {unknown[0]!r}, which is not a class of the data.",
            f"Use the data's class names, such as {', '.join(map(repr, classes[:5]))}.",
        )
    weights = {name: asked.class_weight.get(name, 1.0) for name in classes}
    if not any(weights.values()):
        raise invalid(
            "class_weight",
            "Every class has a weight of 0, so nothing would be learned.",
            "Give the classes weights above 0.",
        )
    return weights
