"""What a terminal and a notebook say of a job."""

from collections.abc import Iterator
from datetime import timedelta

from hubtune.architecture import Architecture
from hubtune.reports import DataReport, Result
from hubtune.views import JobState, JobView
from hubtune.wording import figure, figures, listed

_THRESHOLDS_SHOWN = (0.5, 0.9, 0.99)


def activity(job: JobView) -> str:
    """What a job is doing, in a few words. Nothing, once it has ended."""
    if job.waiting:
        place = f"Place {job.waiting.place:,}. " if job.waiting.place else ""
        return place + job.waiting.reason
    if job.state == JobState.RUNNING and job.attempts and (why := job.attempts[-1].stop_reason):
        return f"{'pausing' if why == 'paused' else 'stopping'}, after a checkpoint"
    progress = job.progress
    if progress is None or job.state.ended or job.state == JobState.QUEUED:
        return ""
    words = [] if progress.phase == job.state else [progress.phase]
    if progress.detail:
        words.append(progress.detail)
    elif progress.total_steps:
        words.append(f"step {progress.step:,} of {progress.total_steps:,}")
    if best := job.best:
        words.append(f"top {best.split} {best.name} {best.value:.4f} at step {best.step:,}")
    if progress.eta_seconds and job.state == JobState.RUNNING:
        words.append(f"{timedelta(seconds=round(progress.eta_seconds))} left")
    return ", ".join(words)


def headline(job: JobView) -> str:
    """The one thing to know about a job besides its state."""
    if job.result and job.resolved:
        name = job.resolved.declaration.metrics[0].name
        tested = job.result.test_metrics or {}
        split, metrics = ("test", tested) if name in tested else ("validation", job.result.metrics)
        return f"{split} {name} {metrics[name]:.4f}" if name in metrics else ""
    if _lost_its_sweep(job):
        return "not exported"
    return job.error.code if job.error else activity(job)


def facts(job: JobView) -> list[tuple[str, object]]:
    return [(name, value) for name, value in _facts(job) if value]


def _lost_its_sweep(job: JobView) -> bool:
    return bool(job.sweep_id) and job.state == JobState.SUCCEEDED and job.result is None


def _facts(job: JobView) -> Iterator[tuple[str, object]]:
    yield "Job", job.id
    yield "Name", job.spec.get("name")
    yield "Sweep", job.sweep_id
    yield "State", job.state
    yield "Progress", activity(job)
    yield "Model", job.spec["model"]
    yield "Data set", job.spec["dataset"]
    if resolved := job.resolved:
        yield "Task", resolved.task + (", with several labels" if resolved.multi_label else "")
        yield "Columns", ", ".join(f"{role} {key!r}" for role, key in resolved.columns.items())
        yield "Formats", ", ".join(resolved.declaration.exports)
        yield "Phases", ", ".join(phase.name for phase in resolved.phases)
        yield (
            "Settings",
            f"epochs {resolved.epochs}, batch_size {resolved.batch_size}, "
            f"learning_rate {resolved.learning_rate:g}"
            + (f", lora_rank {resolved.lora_rank}" if resolved.lora_rank else ""),
        )
    if job.attempts:
        last = job.attempts[-1]
        is_exporting = last.freed_at is not None and not last.ended_at
        yield "Devices", ", ".join(last.devices) + " (freed for other jobs)" * is_exporting
    if job.data:
        yield from _data_facts(job.data, in_full=bool(job.spec.get("validate_only")))
    yield from (("Warning", warning) for warning in job.warnings.values())
    if job.result:
        before = figures(job.result.metrics_before or {})
        yield "Before training", before and f"{before} on the validation data"
        yield "Exported", f"The weights of step {job.result.best_step:,}, which score as follows"
        yield "Validation", figures(job.result.metrics)
        yield "Test", figures(job.result.test_metrics or {})
        if job.resolved:
            yield from _trust_facts(job.result, job.resolved.declaration.metrics[0].name)
        if int8 := job.result.int8:
            yield "Validation, int8", figures(int8.metrics)
            yield "Test, int8", figures(int8.test_metrics or {})
            yield (
                "ONNX in int8",
                f"{int8.size / 1e6:,.1f} MB and {int8.milliseconds:,.1f} ms for one input, against "
                f"{int8.float_size / 1e6:,.1f} MB and {int8.float_milliseconds:,.1f} ms in float32",
            )
        if job.result.architecture:
            yield from _architecture_facts(job.result.architecture)
        yield from (("Warning", warning) for warning in job.result.warnings)
    elif _lost_its_sweep(job):
        yield "Result", "None. It did not win its sweep, so it was not exported."
    if job.error:
        yield "Error", f"{job.error.message} ({job.error.code})"
        yield "Hint", job.error.hint


def _trust_facts(result: Result, metric: str) -> Iterator[tuple[str, object]]:
    spans = [
        f"{split} {metric} {figure(found[metric][0], 4)} to {figure(found[metric][1], 4)}"
        for split, found in (("validation", result.intervals), ("test", result.test_intervals))
        if metric in found
    ]
    yield "95% interval", ", ".join(spans)
    split, confidence = result.fairest_confidence
    for each in confidence.coverage if confidence else ():
        if each.threshold in _THRESHOLDS_SHOWN and each.right is not None:
            yield (
                f"At {each.threshold:g} or more",
                f"{each.answered:.1%} of the {split} examples are answered, "
                f"and {each.right:.1%} of those are right",
            )
    if result.suspect_labels:
        yield "Suspect labels", f"{result.suspect_labels:,}, in the artifact suspect_labels.csv"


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


def _architecture_facts(found: Architecture) -> Iterator[tuple[str, object]]:
    before, after = found.before, found.after
    yield "Validation, uncut", figures(before.metrics)
    yield "Test, uncut", figures(before.test_metrics or {})
    yield (
        "Speed",
        f"{found.speedup:.2f} times as fast: {before.milliseconds:,.1f} ms uncut, "
        f"{after.milliseconds:,.1f} ms now, for a batch of {found.batch_size:,}",
    )
    yield "Parameters", f"{before.parameters:,} uncut, {after.parameters:,} now"
    for block in sorted({each.block for each in found.branches}):
        branches = [each for each in found.branches if each.block == block]
        kept = ", ".join(f"{each.kept:,} of {each.total:,} {each.units}" for each in branches)
        yield f"Block {block}", kept if any(each.kept for each in branches) else "removed"
