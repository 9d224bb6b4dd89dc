"""Whether trials' scores can be set side by side, and whether one trial's refusal dooms all."""

from collections.abc import Collection

from hubtune.errors import ErrorCode, ErrorInfo, Refusal
from hubtune.reports import DataReport, Resolved
from hubtune.search.space import PREFIX, is_read

_DATA_PARAMS = ("dataset", "validation_dataset", "test_dataset", "columns", "encoding")
_COUNTS = (ErrorCode.TOO_MANY_SKIPPED, ErrorCode.TOO_FEW_EXAMPLES)
_DECIDE_TOKENS = ("model", f"{PREFIX}max_length", f"{PREFIX}max_target_length")
_ONE_LOSS_AN_EXAMPLE = ("label", "labels", "number")


def check_metric(searched: Collection[str], plan: Resolved) -> None:
    declared = plan.declaration
    if plan.best_metric != "loss" or declared.answer[0].type in _ONE_LOSS_AN_EXAMPLE:
        return
    if field := next((each for each in _DECIDE_TOKENS if each in searched), None):
        others = ", ".join(each.name for each in declared.metrics if each.name != "loss")
        choose = f"Set `best_metric` to one of {others}, or run" if others else "Run"
        raise Refusal(
            ErrorCode.INVALID_HYPERPARAMETER,
            f"Trials would be ranked by their loss, which each `{field}` measures over other "
            "tokens, so the figures do not compare.",
            param=f"job.{PREFIX}best_metric",
            hint=f"{choose} a sweep for each `{field}`.",
        )


def check_alike(first: Resolved, first_data: DataReport, plan: Resolved, data: DataReport) -> None:
    """A later trial that has read the data for itself, against the sweep's first."""
    if plan.task != first.task:
        raise Refusal(
            ErrorCode.UNSUPPORTED_TASK,
            f"Its task is {plan.task}, and that of the sweep's first trial is {first.task}.",
            param="model",
            hint="Search models that do the same task, or set `task`.",
        )
    held_out = [
        (each.validation, each.class_counts.get("validation")) for each in (first_data, data)
    ]
    if held_out[0] != held_out[1]:
        raise Refusal(
            ErrorCode.INVALID_DATASET,
            f"Its {data.validation:,} validation examples are not the {first_data.validation:,} "
            "of the sweep's first trial, so their scores would not compare.",
            param="dataset",
            hint="Remove the examples that only some of the trials can use.",
        )


def dooms_all(error: ErrorInfo, searched: Collection[str]) -> bool:
    """Whether validation would refuse every trial as it did this one."""
    said = f"{error.message} {error.hint}"
    if any(field == error.param or f"`{field.removeprefix(PREFIX)}`" in said for field in searched):
        return False
    is_of_data = (error.param or "").partition(".")[0] in _DATA_PARAMS and error.code not in _COUNTS
    return is_of_data or not any(map(is_read, searched))
