"""Progress on standard error: a bar in a terminal or notebook, occasional lines in a log."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn, TextColumn

from hubtune.views import JobState, JobView

LOG_EVERY_SECONDS = 10

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Users' text with its control characters spelt out, so that it cannot drive a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def activity(job: JobView) -> str:
    """What a job is doing, in a few words. Nothing, once it has ended."""
    if job.waiting:
        place = f"Place {job.waiting.place:,}. " if job.waiting.place else ""
        return place + job.waiting.reason
    progress = job.progress
    if progress is None or job.state.ended or job.state == JobState.QUEUED:
        return ""
    words = [] if progress.phase == job.state else [progress.phase]
    if progress.detail:
        words.append(progress.detail)
    elif progress.total_steps:
        words.append(f"step {progress.step:,} of {progress.total_steps:,}")
    if progress.eta_seconds and job.state == JobState.RUNNING:
        words.append(f"{timedelta(seconds=round(progress.eta_seconds))} left")
    return ", ".join(words)


def _bar(*, shown: bool, sized: bool) -> Progress:
    console = Console(stderr=True)
    text = TextColumn("{task.description}", markup=False)
    columns = (
        (text, BarColumn(), DownloadColumn()) if sized else (SpinnerColumn(), BarColumn(20), text)
    )
    return Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
        disable=not (shown and (console.is_terminal or console.is_jupyter)),
    )


@contextmanager
def transfer_bar(description: str, size: int) -> Iterator[Callable[[int], None]]:
    with _bar(shown=True, sized=True) as bar:
        task = bar.add_task(printable(description), total=size)
        yield lambda count: bar.advance(task, count)


class JobBar:
    def __init__(self, *, shown: bool) -> None:
        self._bar = _bar(shown=shown, sized=False)
        self._task = self._bar.add_task("", total=None)
        self._logging = shown and self._bar.disable
        self._logged_stage: tuple[str, str | None] | None = None
        self._logged_at = 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def show(self, job: JobView) -> None:
        progress = job.progress
        line = printable(": ".join(filter(None, (job.state, activity(job)))))
        self._bar.update(self._task, description=line)
        if progress and progress.step:
            self._bar.update(self._task, completed=progress.step, total=progress.total_steps)
        stage = (job.state, progress.phase if progress else None)
        is_due = time.monotonic() - self._logged_at > LOG_EVERY_SECONDS
        if self._logging and (stage != self._logged_stage or is_due):
            self._bar.console.out(line, highlight=False)
            self._logged_stage, self._logged_at = stage, time.monotonic()
