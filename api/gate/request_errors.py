"""Pydantic's list of errors as one message that names the field, and what was likely meant."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from hubtune.errors import ErrorCode, ErrorInfo
from hubtune.spec import Columns, Hyperparameters, JobSpec
from hubtune.sweeps import SweepSpec

Problem = Mapping[str, Any]

_SECTIONS: dict[str, type[BaseModel]] = {"hyperparameters": Hyperparameters, "columns": Columns}
_SPEC_FIELDS = [
    *JobSpec.model_fields,
    *(f"{section}.{name}" for section, model in _SECTIONS.items() for name in model.model_fields),
]
_USUAL_NAMES = {
    "lr": "learning_rate",
    "num_train_epochs": "epochs",
    "gpu_count": "gpus",
    "model_url": "model",
    "handle": "model",
    "dataset_uri": "dataset",
    "training_file": "dataset",
}
_MOST_FIELDS_TOLD = 5


def explain_invalid(problems: Sequence[Problem], *, of_sweep: bool = False) -> ErrorInfo:
    by_field: dict[str, list[Problem]] = {}
    # A misspelt field comes first: it is why another is missing.
    for problem in sorted(problems, key=lambda each: each["type"] != "extra_forbidden"):
        by_field.setdefault(_field_of(problem), []).append(problem)
    told = list(by_field.items())[:_MOST_FIELDS_TOLD]
    field, (first, *_) = told[0]
    suggest = _suggestion_for_sweep if of_sweep else _suggestion
    return ErrorInfo(
        code=ErrorCode.INVALID_REQUEST,
        message=" ".join(_sentence(*each) for each in told),
        param=field or None,
        hint=suggest(field) if first["type"] == "extra_forbidden" else None,
    )


def _field_of(problem: Problem) -> str:
    """Such as `hyperparameters.epochs`. The rest of a location names list items and union arms."""
    if problem["type"] == "json_invalid":
        return ""
    path = problem["loc"][1:]
    depth = 1
    while depth < len(path) and path[depth - 1] in (*_SECTIONS, "job", "search"):
        depth += 1
    return ".".join(str(part)[:100] for part in path[:depth])


def _sentence(field: str, problems: list[Problem]) -> str:
    first = problems[0]
    if first["type"] == "json_invalid":
        return f"The body is not JSON: {first['ctx']['error']} at character {first['loc'][1]}."
    if not field:
        return "The body must be a JSON object."
    if first["type"] == "extra_forbidden":
        return f"`{field}` is not a known field."
    if first["type"] == "missing":
        return f"`{field}` is required."
    reasons = dict.fromkeys(each["msg"].removeprefix("Value error, ") for each in problems)
    return f"`{field}`: {', or '.join(reason[0].lower() + reason[1:] for reason in reasons)}."


def _suggestion_for_sweep(field: str) -> str:
    if field.startswith("job."):
        return _suggestion(field.removeprefix("job."), inside="job.")
    if field in JobSpec.model_fields:
        return f"Did you mean `job.{field}`?"
    return f"A sweep takes: {', '.join(SweepSpec.model_fields)}."


def _suggestion(field: str, inside: str = "") -> str:
    section, _, name = field.rpartition(".")
    name = name.lower().replace("-", "_")
    paths = {path.rpartition(".")[2]: path for path in _SPEC_FIELDS if path != field}
    if nearest := get_close_matches(_USUAL_NAMES.get(name, name), paths, n=1):
        return f"Did you mean `{inside}{paths[nearest[0]]}`?"
    if section in _SECTIONS:
        return f"`{section}` takes: {', '.join(_SECTIONS[section].model_fields)}."
    return "/docs lists the fields."
