"""What every task's automatic settings are made with."""

from typing import Any

from hubtune.declaration import Declaration
from hubtune.errors import ErrorCode, Refusal
from hubtune.reports import Phase, PhaseName, Resolved
from hubtune.spec import Hyperparameters, JobSpec, OptimizerName

from ..models.probe import ModelFacts
from ..training.batches import divide_up
from .task import Inspection, Task

SGD_RATE_FACTOR = 10
TUNE_RATE = 6e-5
BASE_TEXT_WIDTH = 768


def check_asked(spec: JobSpec, task: Task, model: ModelFacts) -> None:
    asked, declared = spec.hyperparameters, task.declaration
    for role in spec.columns.model_dump(exclude_none=True):
        if role not in declared.roles:
            own = " and ".join(f"`columns.{each}`" for each in declared.roles[:2])
            raise Refusal(
                ErrorCode.INVALID_COLUMNS,
                f"The task is {task.name}, which has no use for `columns.{role}`.",
                param=f"columns.{role}",
                hint=f"{f'Use {own}' if own else 'Leave it out'}, or set `model` or `task` anew.",
            )
    for name in ("multi_label", "label_separator", "decimal_mark"):
        if getattr(spec, name) and name not in task.label_fields(spec):
            raise Refusal(
                ErrorCode.INVALID_LABELS,
                f"The task is {task.name}, which has no use for `{name}`.",
                param=name,
                hint="Leave it out, or set `model` or `task` anew.",
            )
    check_settings(asked, task.name, task.declarations(spec))
    task.check(asked, model)
    if model.untunable_because and asked.fine_tune is True:
        raise Refusal(
            ErrorCode.NOT_TUNABLE,
            f"The model cannot be fine-tuned: {model.untunable_because}.",
            param="hyperparameters.fine_tune",
            hint="Leave `fine_tune` out to train a head on the frozen model.",
        )


def check_settings(asked: Hyperparameters, who: str, possible: list[Declaration]) -> None:
    settings = {name for each in possible for name in each.settings}
    for name, value in asked.model_dump(exclude_defaults=True).items():
        if value and name not in settings:  # To switch off what is not there is true.
            raise invalid(name, f"{who} has no use for `{name}`.", f"Leave `{name}` out.")
    metrics = {metric.name: None for each in possible for metric in each.metrics}
    if asked.best_metric not in (None, *metrics):
        raise invalid(
            "best_metric",
            f"{who} has no metric named {asked.best_metric!r}.",
            f"Set `best_metric` to one of {', '.join(metrics)}.",
        )


def will_tune(asked: Hyperparameters, model: ModelFacts) -> bool:
    return asked.fine_tune is not False and model.untunable_because is None


def resolve_plan(
    asked: Hyperparameters, inspection: Inspection, phases: list[Phase], **own: Any
) -> Resolved:
    """A task's phases and `own` settings, with the rest. It adds to the data's warnings."""
    model, data, declared = inspection.model, inspection.data, inspection.declaration
    last, tunes = phases[-1], will_tune(asked, model)
    if model.untunable_because and asked.fine_tune == "auto":
        data.warnings.append(f"Only the head is trained: {model.untunable_because}.")
    precision = "float32" if asked.precision in (None, "auto") else asked.precision
    if precision != "float32" and not model.mixes_precision:
        precision = "float32"
        data.warnings.append("A SavedModel's graph is fixed, so it trains in float32.")
    augments = own.get(
        "augment", tunes and "augment" in declared.settings and asked.augment is not False
    )
    usual = {
        "task": inspection.task,
        "declaration": declared,
        "best_metric": asked.best_metric or declared.metrics[0].name,
        "model_format": model.format,
        "feature_size": model.feature_size,
        "replicable": model.replicable,
        "fine_tune": tunes,
        "epochs": last.epochs,
        "head_epochs": sum(phase.epochs for phase in phases if phase.name == "head"),
        "batch_size": last.batch_size,
        "accumulation_steps": asked.accumulation_steps or 1,
        "learning_rate": last.learning_rate,
        "optimizer": asked.optimizer or "adamw",
        "weight_decay": last.weight_decay,
        "ema_decay": asked.ema_decay or 0,
        "clip_norm": given(asked.clip_norm, 1.0 if tunes else 0.0),
        "dropout": given(asked.dropout, 0.1),
        "class_weight": None,
        "scores_start": inspection.settings.get("own_head", False),
        "augment": augments,
        "flips": augments and asked.flips,
        "image_size": None,
        "max_length": None,
        "precision": precision,
        "precision_follows_gpus": model.mixes_precision and asked.precision in (None, "auto"),
        "xla": asked.xla,
        "seed": asked.seed,
        "patience": int(given(asked.patience, 3 if tunes else 0)),
        "checkpoint_every_steps": asked.checkpoint_every_steps,
        "phases": phases,
    }
    return Resolved.model_validate(usual | own | inspection.settings)


def plan_phase(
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


def text_rate(width: int) -> float:
    """A narrower transformer tunes faster in proportion, up to twice, and a wider one slower."""
    return TUNE_RATE * min(BASE_TEXT_WIDTH / width, 2)


def for_optimizer(adam_rate: float, optimizer: OptimizerName | None) -> float:
    return adam_rate * SGD_RATE_FACTOR if optimizer == "sgd" else adam_rate


def decay_for(asked: Hyperparameters, for_adamw: float) -> float:
    return given(asked.weight_decay, for_adamw if asked.optimizer in (None, "adamw") else 0)


def given(value: float | None, otherwise: float) -> float:
    return otherwise if value is None else value


def clamp(value: float, lowest: int, highest: int) -> int:
    return min(max(round(value), lowest), highest)


def invalid(name: str, message: str, hint: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_HYPERPARAMETER, message, param=f"hyperparameters.{name}", hint=hint
    )
