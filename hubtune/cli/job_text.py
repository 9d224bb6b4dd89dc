"""A job as a terminal shows it."""

from collections.abc import Iterator

from hubtune.cli.output import figure, figures, print_json, print_table, say
from hubtune.reports import DataReport, Stretch
from hubtune.sdk.display import activity
from hubtune.views import JobView
from hubtune.wording import listed, printable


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
    if job.spec.get("validate_only") and job.data and job.data.example:
        say("\nAn example, as the model reads it. It learns to write what is in [[ ]].\n")
        say(_marked(job.data.example))


def _marked(example: list[Stretch]) -> str:
    text = "".join(f"[[{each.text}]]" if each.is_trained else each.text for each in example)
    # Behind a bar, no line of the user's can pass for one of the report's.
    return "\n".join(f"| {line}" for line in printable(text).split("\n"))


def _facts(job: JobView) -> Iterator[tuple[str, object]]:
    yield "Job", job.id
    yield "Name", job.spec.get("name")
    yield "State", job.state
    yield "Progress", activity(job)
    yield "Model", job.spec["model"]
    yield "Data set", job.spec["dataset"]
    if resolved := job.resolved:
        yield "Task", resolved.task + (", with several labels" if resolved.multi_label else "")
        yield "Columns", ", ".join(f"{role} {key!r}" for role, key in resolved.columns.items())
        yield "Phases", ", ".join(phase.name for phase in resolved.phases)
        yield (
            "Settings",
            f"epochs {resolved.epochs}, batch_size {resolved.batch_size}, "
            f"learning_rate {resolved.learning_rate:g}"
            + (f", lora_rank {resolved.lora_rank}" if resolved.lora_rank else ""),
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
    if values := data.values:
        yield (
            "Values",
            f"{figure(values.least)} to {figure(values.greatest)}, mean {figure(values.mean)}, "
            f"standard deviation {figure(values.deviation)}",
        )
    if boxes := data.boxes:
        yield "Boxes", f"{boxes.kept:,} kept ({boxes.mended:,} mended), {boxes.skipped:,} skipped"
    if data.windows:
        yield "Windows", f"{data.windows:,} to train on"
    if data.mended:
        yield "Mended", f"{data.mended:,} with offsets that were slightly off"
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
