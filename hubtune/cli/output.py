"""What commands print. Results go to standard output; progress and errors to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence

from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from rich.cells import cell_len

from hubtune.errors import HubtuneError
from hubtune.reports import DataReport
from hubtune.sdk.display import activity, printable
from hubtune.views import JobView


def say(text: object) -> None:
    print(printable(text), flush=True)


def note(text: object) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """One line a row, never cut short, so that an id can be copied and the output piped."""
    table = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        print("  ".join(cells).rstrip(), flush=True)


def explain(error: Exception) -> bool:
    """Print an error that the user can put right. False if it is not one."""
    if isinstance(error, HubtuneError):
        note(f"Error ({error.code}): {error.message}")
        if error.hint:
            note(error.hint)
    elif isinstance(error, ValidationError) and error.title == "Settings":
        for problem in error.errors():
            variable = "_".join(["hubtune", *map(str, problem["loc"][:1])]).upper()
            note(f"Error (invalid_setting): {variable}: {problem['msg']}.")
    elif isinstance(error, OSError):
        note(f"Error: {error}")
    else:
        return False
    return True


def headline(job: JobView) -> str:
    """The one thing to know about a job besides its state."""
    if job.result and job.resolved:
        metrics = job.result.metrics
        name = "accuracy" if "accuracy" in metrics else job.resolved.best_metric
        return f"{name} {metrics[name]:.4f}" if name in metrics else ""
    return job.error.code if job.error else activity(job)


def print_job(job: JobView, *, as_json: bool = False) -> None:
    if as_json:
        print_json(job)
        return
    print_table((name, value) for name, value in _facts(job) if value)
    if job.spec.get("validate_only") and job.data and job.data.class_counts:
        print()
        print_table(_class_counts(job.data))


def _facts(job: JobView) -> Iterator[tuple[str, object]]:
    yield "Job", job.id
    yield "Name", job.spec.get("name")
    yield "State", job.state
    yield "Progress", activity(job)
    yield "Model", job.spec["model"]
    yield "Data set", job.spec["dataset"]
    if resolved := job.resolved:
        yield "Task", resolved.task
        yield "Columns", ", ".join(f"{role} {key!r}" for role, key in resolved.columns.items())
        yield "Phases", ", ".join(phase.name for phase in resolved.phases)
        yield (
            "Settings",
            f"epochs {resolved.epochs}, batch_size {resolved.batch_size}, "
            f"learning_rate {resolved.learning_rate:g}",
        )
    if job.attempts:
        yield "Devices", ", ".join(job.attempts[-1].devices)
    if job.data:
        yield from _data_facts(job.data, in_full=bool(job.spec.get("validate_only")))
    if job.result:
        yield "Validation", _figures(job.result.metrics)
        yield "Test", _figures(job.result.test_metrics or {})
    if job.error:
        yield "Error", f"{job.error.message} ({job.error.code})"
        yield "Hint", job.error.hint


def _data_facts(data: DataReport, *, in_full: bool) -> Iterator[tuple[str, object]]:
    yield (
        "Examples",
        f"{data.train:,} train, {data.validation:,} validation, {data.test:,} test, "
        f"{data.skipped:,} skipped",
    )
    if data.classes:
        more = ", ..." if len(data.classes) > 10 else ""
        yield "Classes", f"{len(data.classes):,}: {', '.join(data.classes[:10])}{more}"
    if data.truncated_share is not None:
        yield "Truncated", f"{data.truncated_share:.1%} of the texts"
    yield from (("Warning", warning) for warning in data.warnings)
    problems = data.problems if in_full else data.problems[:10]
    yield from (("Skipped", f"{each.item}: {each.reason}") for each in problems)
    if data.skipped > len(problems):
        yield "Skipped", f"and {data.skipped - len(problems):,} more"


def _class_counts(data: DataReport) -> Iterator[list[str]]:
    splits = [split for split in ("train", "validation", "test") if split in data.class_counts]
    yield ["CLASS", *map(str.upper, splits)]
    for name in data.classes:
        counts = (data.class_counts[split].get(name, 0) for split in splits)
        # Quotes show the spaces that tell two labels apart.
        shown = name if name == name.strip() else repr(name)
        yield [shown, *(f"{count:,}" if count else "not scored" for count in counts)]


def _figures(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
