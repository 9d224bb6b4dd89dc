"""What commands print. Results go to standard output; progress and errors to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from pydantic_core import to_jsonable_python
from rich.cells import cell_len

from hubtune.cli.exits import Exit
from hubtune.errors import ErrorCode, ErrorInfo, HubtuneError, JobFailed, Unavailable
from hubtune.reports import DataReport
from hubtune.sdk.display import activity, one_line, printable
from hubtune.views import JobView
from hubtune.wording import listed

Item = TypeVar("Item")


def say(text: object) -> None:
    print(printable(text), flush=True)


def say_at(moment: datetime, text: str) -> None:
    # Further lines are indented, so that none can pass for an entry of its own.
    say(f"{moment.astimezone():%H:%M:%S} {text}".replace("\n", "\n" + " " * 9))


def note(text: object) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object, indent: int | None = 2) -> None:
    """As ASCII, which spells out every control character that a terminal acts on."""
    print(json.dumps(value, indent=indent, default=to_jsonable_python), flush=True)


def print_each_json(values: Iterable[object], *, as_lines: bool) -> None:
    if as_lines:
        for value in values:
            print_json(value, indent=None)
    else:
        print_json([*values])


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """One line a row, never cut short, so that an id can be copied and the output piped."""
    table = [[*map(one_line, row)] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        print("  ".join(cells).rstrip(), flush=True)


def print_list(
    items: Sequence[Item],
    header: Sequence[str],
    row_of: Callable[[Item], Sequence[object]],
    *,
    as_json: bool,
    if_none: str,
) -> None:
    if as_json:
        print_json(items)
    elif items:
        print_table([header, *map(row_of, items)])
    else:
        note(if_none)


@contextmanager
def leaving_it_running(job: JobView) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if not job.state.ended:
            note(f"\nThe job keeps running on the server. Follow it with: hubtune watch {job.id}")
            note(f"To stop it: hubtune cancel {job.id}")
        raise


def explain(error: Exception, *, as_json: bool) -> Exit | None:
    """Print an error that the user can put right, and give its exit code. None if it is not one."""
    if isinstance(error, HubtuneError):
        info = error.info
    elif isinstance(error, OSError):
        info = ErrorInfo(code=ErrorCode.STORAGE_FAILED, message=f"On this machine: {error}.")
    else:
        return None
    note(f"Error ({info.code}): {info.message}")
    if info.hint:
        note(info.hint)
    if as_json and not isinstance(error, JobFailed):  # The job has been printed, with its `error`.
        print_json({"error": dict(info)})
    return Exit.UNAVAILABLE if isinstance(error, Unavailable) else Exit.FAILED


def headline(job: JobView) -> str:
    """The one thing to know about a job besides its state."""
    if job.result and job.resolved:
        name = job.resolved.declaration.metrics[0].name
        return f"{name} {job.result.metrics[name]:.4f}" if name in job.result.metrics else ""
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
    yield from (("Warning", warning) for warning in job.warnings.values())
    if job.result:
        yield "Before training", figures(job.result.metrics_before or {})
        yield "Validation", figures(job.result.metrics)
        yield "Test", figures(job.result.test_metrics or {})
        yield from (("Warning", warning) for warning in job.result.warnings)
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
    if boxes := data.boxes:
        yield "Boxes", f"{boxes.kept:,} kept ({boxes.mended:,} mended), {boxes.skipped:,} skipped"
    if data.truncated:
        yield "Truncated", ", ".join(f"{count:,} {role}s" for role, count in data.truncated.items())
    elif data.truncated_share is not None:
        yield "Truncated", f"{data.truncated_share:.1%} of the texts"
    for table, columns in data.unused_columns.items():
        yield "Columns not used", f"{table}: {listed(columns, 30)}"
    yield from (("Warning", warning) for warning in data.warnings)
    problems = data.problems if in_full else data.problems[:10]
    yield from (("Skipped", f"{each.item}: {each.reason}") for each in problems)
    if (more_skipped := data.skipped + (boxes.skipped if boxes else 0) - len(problems)) > 0:
        yield "Skipped", f"and {more_skipped:,} more"


def _class_counts(data: DataReport) -> Iterator[list[str]]:
    splits = [split for split in ("train", "validation", "test") if split in data.class_counts]
    yield ["CLASS", *map(str.upper, splits)]
    for name in data.classes:
        counts = (data.class_counts[split].get(name, 0) for split in splits)
        # Quotes show the spaces that tell two labels apart.
        shown = name if name == name.strip() else repr(name)
        yield [shown, *(f"{count:,}" if count else "not scored" for count in counts)]


def figures(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
