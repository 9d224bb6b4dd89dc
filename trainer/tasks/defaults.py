"""A classifier's automatic settings: from the model and the data's size, never the devices."""

import math
from typing import Any

import numpy as np

from hubtune.errors import ErrorCode, Refusal
from hubtune.reports import DataReport, Phase, PhaseName, Resolved
from hubtune.spec import Hyperparameters, OptimizerName

from ..data.examples import Split
from ..models.probe import ModelFacts
from ..training.batches import divide_up
from .scores import METRICS

HEAD_STEPS = 1000
HEAD_RATE = 0.1
"""Divided by the square root of the feature size, which is the length of a scaled feature."""
HEAD_DECAY = 2000
"""Divided by the number of examples, as a fixed prior weighs less against more data."""
TUNE_STEPS = {"image": 150, "text": 600}
TUNE_RATE = 6e-5
BASE_TEXT_WIDTH = 768
"""A narrower transformer tunes faster in proportion, up to twice, and a wider one slower."""
EMBEDDING_RATE = 1e-3
"""For a model that is nearly all lookup table: each row is seen in few steps."""
SGD_RATE_FACTOR = 10


def check_settings(asked: Hyperparameters, model: ModelFacts) -> None:
    if model.untunable_because and asked.fine_tune is True:
        raise Refusal(
            ErrorCode.NOT_TUNABLE,
            f"The model cannot be fine-tuned: {model.untunable_because}.",
            param="hyperparameters.fine_tune",
            hint="Leave `fine_tune` out to train a head on the frozen model.",
        )
    if asked.head_epochs == 0 and not _tunes(asked, model):
        why = model.untunable_because or "`fine_tune` is false"
        raise _invalid(
            "head_epochs",
            f"`head_epochs: 0` leaves nothing to train, because the model is frozen: {why}.",
            "Leave `head_epochs` out.",
        )
    if asked.best_metric not in (None, *METRICS):
        raise _invalid(
            "best_metric",
            f"A classifier has no metric named {asked.best_metric!r}.",
            f"Set `best_metric` to one of {', '.join(METRICS)}.",
        )


def resolve_classifier(
    asked: Hyperparameters,
    model: ModelFacts,
    train: Split,
    data: DataReport,
    known: dict[str, Any],
) -> Resolved:
    """Choose what `asked` leaves open, and add to `data.warnings` what cannot be as asked."""
    tunes, optimizer = _tunes(asked, model), asked.optimizer or "adamw"
    if model.untunable_because and asked.fine_tune == "auto":
        data.warnings.append(f"Only the head is trained: {model.untunable_because}.")
    precision = "float32" if asked.precision in (None, "auto") else asked.precision
    if precision != "float32" and not model.mixes_precision:
        precision = "float32"
        data.warnings.append("A SavedModel's graph is fixed, so it trains in float32.")

    phases = []
    if asked.head_epochs != 0:
        phases += [Phase(name="features"), _head_phase(asked, model, len(train), last=not tunes)]
    if tunes:
        phases.append(_tune_phase(asked, model, len(train), phases[-1].last_step if phases else 0))
    last = phases[-1]
    return Resolved(
        model_format=model.format,
        feature_size=model.feature_size,
        replicable=model.replicable,
        fine_tune=tunes,
        epochs=last.epochs,
        head_epochs=sum(phase.epochs for phase in phases if phase.name == "head"),
        batch_size=last.batch_size,
        accumulation_steps=asked.accumulation_steps or 1,
        learning_rate=last.learning_rate,
        optimizer=optimizer,
        weight_decay=last.weight_decay,
        ema_decay=asked.ema_decay or 0,
        clip_norm=_given(asked.clip_norm, 1.0 if tunes else 0.0),
        dropout=_given(asked.dropout, 0.1),
        margin=_margin(asked, model, len(data.classes)),
        class_weight=_class_weights(asked, train, data.classes),
        augment=tunes and model.kind == "image" and asked.augment is not False,
        precision=precision,
        precision_follows_gpus=model.mixes_precision and asked.precision in (None, "auto"),
        xla=asked.xla,
        seed=asked.seed,
        best_metric=asked.best_metric or "accuracy",
        patience=int(_given(asked.patience, 3 if tunes else 0)),
        checkpoint_every_steps=asked.checkpoint_every_steps,
        phases=phases,
        **known,
    )


def _tunes(asked: Hyperparameters, model: ModelFacts) -> bool:
    return asked.fine_tune is not False and model.untunable_because is None


def _head_phase(asked: Hyperparameters, model: ModelFacts, count: int, *, last: bool) -> Phase:
    batch_size = asked.batch_size or _clamp(2 ** round(math.log2(count / 24)), 16, 256)
    epochs = asked.head_epochs or _clamp(HEAD_STEPS / divide_up(count, batch_size), 3, 40)
    rate = _for_optimizer(HEAD_RATE / math.sqrt(model.feature_size), asked.optimizer)
    if last:
        epochs, rate = asked.epochs or epochs, asked.learning_rate or rate
    decay = _decay(asked, min(HEAD_DECAY / count, 3))
    return _phase("head", 0, count, epochs, batch_size, rate, decay)


def _tune_phase(asked: Hyperparameters, model: ModelFacts, count: int, after_step: int) -> Phase:
    batch_size = asked.batch_size or 32
    epochs = asked.epochs or _clamp(TUNE_STEPS[model.kind] / divide_up(count, batch_size), 2, 10)
    rate = asked.learning_rate or _for_optimizer(_tune_rate(model), asked.optimizer)
    return _phase("tune", after_step, count, epochs, batch_size, rate, _decay(asked, 0.01))


def _tune_rate(model: ModelFacts) -> float:
    if model.embedding_share > 0.9:
        return EMBEDDING_RATE
    return TUNE_RATE * (min(BASE_TEXT_WIDTH / model.feature_size, 2) if model.kind == "text" else 1)


def _margin(asked: Hyperparameters, model: ModelFacts, classes: int) -> float:
    """A fitted head already gets most training texts right, which leaves tuning little to learn.

    Images have augmentation for that.
    """
    follows_head = model.kind == "text" and asked.head_epochs != 0
    return _given(asked.margin, math.log(classes) * follows_head) * _tunes(asked, model)


def _phase(
    name: PhaseName,
    after_step: int,
    count: int,
    epochs: int,
    batch_size: int,
    rate: float,
    decay: float,
) -> Phase:
    return Phase(
        name=name,
        first_step=after_step + 1,
        last_step=after_step + epochs * divide_up(count, batch_size),
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=rate,
        weight_decay=decay,
    )


def _for_optimizer(adam_rate: float, optimizer: OptimizerName | None) -> float:
    return adam_rate * SGD_RATE_FACTOR if optimizer == "sgd" else adam_rate


def _decay(asked: Hyperparameters, for_adamw: float) -> float:
    return _given(asked.weight_decay, for_adamw if asked.optimizer in (None, "adamw") else 0)


def _class_weights(
    asked: Hyperparameters, train: Split, classes: list[str]
) -> dict[str, float] | None:
    if asked.class_weight is None:
        return None
    if asked.class_weight == "balanced":
        counts = np.bincount(train.labels, minlength=len(classes))
        return dict(zip(classes, (len(train) / len(classes) / counts).tolist(), strict=True))
    if unknown := sorted(set(asked.class_weight) - set(classes)):
        raise _invalid(
            "class_weight",
            f"`class_weight` names {unknown[0]!r}, which is not a class of the data.",
            f"Use the data's class names, such as {', '.join(map(repr, classes[:5]))}.",
        )
    weights = {name: asked.class_weight.get(name, 1.0) for name in classes}
    if not any(weights.values()):
        raise _invalid(
            "class_weight",
            "Every class has a weight of 0, so nothing would be learned.",
            "Give the classes weights above 0.",
        )
    return weights


def _given(value: float | None, otherwise: float) -> float:
    return otherwise if value is None else value


def _clamp(value: float, lowest: int, highest: int) -> int:
    return min(max(round(value), lowest), highest)


def _invalid(name: str, message: str, hint: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_HYPERPARAMETER, message, param=f"hyperparameters.{name}", hint=hint
    )
