"""What a sweep searches: checking it, the task's own space, and a trial's job."""

import math
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import UNREAD_SETTINGS
from hubtune.reports import Resolved
from hubtune.spec import Hyperparameters, JobSpec
from hubtune.sweeps import DEFAULT_TRIALS, MOST_TRIALS, Method, Range, SweepSpec
from hubtune.wording import counted, quoted

Space = dict[str, list[Any] | Range]
Point = dict[str, Any]
"""A value for each searched field."""

SPACE: TypeAdapter[Space] = TypeAdapter(Space)
PREFIX = "hyperparameters."

_FIELDS = ["model", *(PREFIX + name for name in Hyperparameters.model_fields)]
_JSON_TYPES = {
    PREFIX + name: {arm.get("type") for arm in schema.get("anyOf", [schema])}
    for name, schema in Hyperparameters.model_json_schema()["properties"].items()
}


class Design(NamedTuple):
    space: Space | None
    """None until the first trial tells the task's own."""
    method: Method
    trials: int


def design_of(spec: SweepSpec) -> Design:
    """Raises Refusal, which names the field."""
    if spec.job.validate_only:
        raise _invalid("job.validate_only", "A sweep trains.", "Check the data with one job.")
    if spec.max_gpu_hours and not spec.job.gpus:
        raise _invalid("max_gpu_hours", "With `gpus: 0`, trials use no GPU time.", "Leave it out.")
    if spec.search is None:
        if spec.method == "grid":
            raise _invalid(
                "search", "A grid needs lists of choices.", "Add them, or drop `method`."
            )
        method = "tpe" if spec.method == "auto" else spec.method
        return Design(None, method, spec.trials or DEFAULT_TRIALS)
    if not spec.search:
        raise _invalid("search", "It names no field.", "Leave it out to search the task's own.")
    # Sorted, since the order of a JSON object's keys must not change what is drawn.
    space = {name: _checked(spec.job, name, spec.search[name]) for name in sorted(spec.search)}
    size, ranges = size_of(space), [name for name in space if isinstance(space[name], Range)]
    covers_all = not ranges and (spec.trials or size) >= size
    if spec.method == "grid" or (spec.method == "auto" and covers_all):
        _check_grid(spec, ranges, size)
        return Design(space, "grid", int(size))
    method = ("tpe" if ranges else "random") if spec.method == "auto" else spec.method
    return Design(space, method, int(min(spec.trials or DEFAULT_TRIALS, size)))


def size_of(space: Space) -> float:
    def count(name: str, values: list[Any] | Range) -> float:
        if isinstance(values, Range):
            return values.max - values.min + 1 if is_whole(name) else math.inf
        return len(values)

    return math.prod(count(*each) for each in space.items())


def is_whole(field: str) -> bool:
    return "integer" in _JSON_TYPES.get(field, ())


def is_read(field: str) -> bool:
    """Whether another value needs the model and the data read again. The split is pinned."""
    return field.removeprefix(PREFIX) not in (*UNREAD_SETTINGS, "seed")


def reading_of(point: Point) -> Point:
    """Trials with the same one share a validation."""
    return {field: value for field, value in point.items() if is_read(field)}


def own_space(job: JobSpec, resolved: Resolved) -> Space:
    """Around the automatic settings. What the job sets stays as it is."""
    rate, decay = resolved.learning_rate, resolved.weight_decay
    around = {
        "dropout": Range(min=min(resolved.dropout, 0.05), max=max(resolved.dropout, 0.3)),
        "learning_rate": Range(min=_short(rate / 4), max=_short(rate * 8), log=True),
    }
    # One value would replace every phase's own, and those can lie far apart.
    if decay and {phase.weight_decay for phase in resolved.phases if phase.epochs} <= {decay}:
        around["weight_decay"] = Range(min=_short(decay / 10), max=_short(decay * 10), log=True)
    space: Space = {
        PREFIX + name: values
        for name, values in around.items()
        if name in resolved.declaration.settings and getattr(job.hyperparameters, name) is None
    }
    if not space:
        raise _invalid(
            "search",
            "The job sets all that the task would search by itself.",
            "Name the fields to search, or leave `learning_rate` out of the job.",
        )
    return space


def job_with(job: JobSpec, point: Mapping[str, Any]) -> JobSpec:
    fields = job.model_dump()
    if job.split_seed is None:
        fields["split_seed"] = job.hyperparameters.seed
    for field, value in point.items():
        section = fields["hyperparameters"] if field.startswith(PREFIX) else fields
        section[field.removeprefix(PREFIX)] = value
    return JobSpec.model_validate(fields)


def _short(value: float) -> float:
    return float(f"{value:.2g}")


def _checked(job: JobSpec, field: str, values: list[Any] | Range) -> list[Any] | Range:
    param = f"search.{field[:100]}"
    if field == f"{PREFIX}best_metric":
        raise _invalid(param, "All trials are ranked by one metric.", "Set it in `job`.")
    if field not in _FIELDS:
        names = {each.removeprefix(PREFIX): each for each in _FIELDS}
        name = field.rpartition(".")[2][:100]
        near = get_close_matches("learning_rate" if name == "lr" else name, names, 1, 0.75)
        hint = f"Did you mean `{names[near[0]]}`?" if near else f"Name `model` or `{PREFIX}NAME`."
        raise _invalid(param, "It is not a field that can be searched.", hint)
    if isinstance(values, Range):
        _check_range(job, field, values)
        return values
    if not 0 < len(values) <= MOST_TRIALS:
        had = f"It has {counted(len(values), 'choice')}."
        raise _invalid(param, had, f"Give it from 1 to {MOST_TRIALS}.")
    choices = [_as_job_reads(job, field, value) for value in values]
    for place, choice in enumerate(choices):
        if choice in choices[:place]:
            raise _invalid(param, f"{quoted(choice)} is listed twice.", "List each choice once.")
    return choices


def _check_range(job: JobSpec, field: str, span: Range) -> None:
    param = f"search.{field}"
    if not {"integer", "number"} & _JSON_TYPES.get(field, set()):
        raise _invalid(param, "It is not a number, so it has no range.", "List its choices.")
    if span.min >= span.max:
        wrong = f"`min` is {span.min:g}, which is not below `max`, {span.max:g}."
        raise _invalid(param, wrong, "Swap them, or write one value as a list.")
    if span.log and span.min <= 0:
        raise _invalid(param, "With `log`, `min` must be above 0.", "Raise it, or drop `log`.")
    for end in (span.min, span.max):
        _as_job_reads(job, field, end)


def _check_grid(spec: SweepSpec, ranges: list[str], size: float) -> None:
    if ranges:
        hint = "List its choices, or drop `method`."
        raise _invalid(f"search.{ranges[0]}", "A grid cannot hold a range.", hint)
    if size > MOST_TRIALS:
        raise Refusal(
            ErrorCode.LIMIT_EXCEEDED,
            f"The grid has {size:,} trials, which is over the limit of {MOST_TRIALS}.",
            param="search",
            hint="List fewer choices, or set `trials` to draw that many of them at random.",
        )
    if (spec.trials or size) < size:
        fewer = f"It is {spec.trials}, and the grid has {size}."
        raise _invalid("trials", fewer, "Leave it out, or drop `method` to draw at random.")


def _as_job_reads(job: JobSpec, field: str, value: Any) -> Any:
    """So YAML's "1e-5", which is a text, becomes the number."""
    try:
        changed = job_with(job, {field: value})
    except ValidationError as error:
        reasons = dict.fromkeys(e["msg"].removeprefix("Value error, ") for e in error.errors())
        why = ", or ".join(reason[0].lower() + reason[1:] for reason in reasons)
        raise _invalid(
            f"search.{field}",
            f"{quoted(value)} is not allowed: {why}.",
            "Search only values that a job would take.",
        ) from None
    section = changed.hyperparameters if field.startswith(PREFIX) else changed
    return getattr(section, field.removeprefix(PREFIX))


def _invalid(param: str, message: str, hint: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_REQUEST, f"`{param}`: {message}", param=param, hint=hint)
