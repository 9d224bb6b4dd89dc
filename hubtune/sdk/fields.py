"""A job's fields, as editors and type checkers see them, and as the server takes them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pydantic import BaseModel

from hubtune.spec import ExportName, OptimizerName, Precision, StrategyName, TaskName
from hubtune.views import JobView

Source = str | os.PathLike[str]
Column = str | int


class ColumnFields(TypedDict, total=False):
    text: Column | Sequence[Column]
    text_pair: Column
    label: Column
    image: Column
    source: Column | Sequence[Column]
    target: Column


class HyperparameterFields(TypedDict, total=False):
    fine_tune: bool | Literal["auto"]
    epochs: int | None
    head_epochs: int | None
    batch_size: int | None
    accumulation_steps: int | None
    learning_rate: float | None
    optimizer: OptimizerName | None
    weight_decay: float | None
    ema_decay: float | None
    clip_norm: float | None
    margin: float | None
    lora_rank: int | None
    dropout: float | None
    class_weight: Literal["balanced"] | Mapping[str, float] | None
    augment: bool | None
    flips: bool
    image_size: int | None
    max_length: int | None
    max_target_length: int | None
    precision: Precision | Literal["auto"] | None
    xla: bool
    seed: int
    best_metric: str | None
    patience: int | None
    checkpoint_every_steps: int | None


class JobFields(TypedDict, total=False):
    """`hubtune.spec.JobSpec` explains each. A newer server's fields can be passed too."""

    gpus: int | None
    task: TaskName | None
    validation_dataset: Source | float | None
    test_dataset: Source | float | None
    split_seed: int | None
    preprocessor: Source | None
    columns: ColumnFields | None
    encoding: str | None
    max_skipped_share: float | None
    strategy: StrategyName | Literal["auto"] | None
    hyperparameters: HyperparameterFields | None
    validate_only: bool | None
    name: str | None
    tags: Sequence[str] | None
    priority: int | None
    exports: Sequence[ExportName] | None
    webhook_url: str | None


def as_json(value: Any) -> Any:
    match value:
        case JobView():
            return f"job://{value.id}"
        case BaseModel():
            return value.model_dump(mode="json", exclude_unset=True)
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return {str(name): as_json(each) for name, each in value.items()}
        case list() | tuple() | set():
            return [as_json(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers, from a sweep.


def changed(spec: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`hyperparameters` and `columns` change name by name. None brings back the default."""
    result = dict(spec)
    for name, value in changes.items():
        if isinstance(value, dict):
            merged = spec[name] | value if isinstance(spec.get(name), dict) else value
            value = {key: each for key, each in merged.items() if each is not None}
        result[name] = value
    return {name: value for name, value in result.items() if value is not None}
