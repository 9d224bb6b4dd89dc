"""Progress: a bar in a notebook or on a terminal's standard error, occasional lines in a log."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn
from rich.table import Column

from hubtune.wording import one_line

LOG_EVERY_SECONDS = 10
NOTEBOOK_EVERY_SECONDS = 0.2


class Bar:
    """This one shows nothing."""

    def show(
        self, text: str, done: int = 0, total: int | None = None, stage: object = None
    ) -> None:
        """A change of `stage` is shown at once, also where most updates are left out."""

    def close(self) -> None:
        pass


class _TerminalBar(Bar):
    def __init__(self, console: Console, *, timed: bool) -> None:
        text = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
        self._progress = Progress(
            SpinnerColumn(),
            BarColumn(20),
            text,
            *[TimeRemainingColumn(compact=True)] * timed,
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self._task = self._progress.add_task("", total=None)

    def show(
        self, text: str, done: int = 0, total: int | None = None, stage: object = None
    ) -> None:
        self._progress.update(self._task, description=one_line(text), completed=done, total=total)
        self._progress.start()

    def close(self) -> None:
        self._progress.stop()


class _OccasionalBar(Bar):
    def __init__(self, every_seconds: float) -> None:
        self._every_seconds = every_seconds
        self._drawn_at = time.monotonic()
        self._stage: object = None
        self._latest: tuple[str, int, int | None] = ("", 0, None)

    def show(
        self, text: str, done: int = 0, total: int | None = None, stage: object = None
    ) -> None:
        self._latest = (one_line(text), done, total)
        if stage != self._stage or time.monotonic() - self._drawn_at > self._every_seconds:
            self._stage, self._drawn_at = stage, time.monotonic()
            self._draw(*self._latest)

    def _draw(self, text: str, done: int, total: int | None) -> None:
        print(text, file=sys.stderr, flush=True)


class _NotebookBar(_OccasionalBar):
    """Plain HTML, because Rich draws nothing in a notebook that lacks ipywidgets."""

    _output: Any = None

    def close(self) -> None:
        text, done, total = self._latest
        if text:
            self._draw(text, done, total or 1)  # With no total, it would move for ever.

    def _draw(self, text: str, done: int, total: int | None) -> None:
        amount = f' value="{done}" max="{total}"' if total else ""
        markup = f"<progress{amount}></progress> {html.escape(text)}"
        forms = {"text/plain": text, "text/html": markup}
        if self._output:
            self._output.update(forms, raw=True)
        else:
            self._output = sys.modules["IPython.display"].display(forms, raw=True, display_id=True)


@contextmanager
def open_bar(*, shown: bool = True, timed: bool = False) -> Iterator[Bar]:
    console = Console(stderr=True)
    if not shown:
        bar = Bar()
    elif console.is_jupyter:
        bar = _NotebookBar(NOTEBOOK_EVERY_SECONDS)
    elif console.is_interactive:
        bar = _TerminalBar(console, timed=timed)
    else:
        bar = _OccasionalBar(LOG_EVERY_SECONDS)
    try:
        yield bar
    finally:
        bar.close()


class Counter:
    def __init__(self, bar: Bar, text: str, total: int | None, spell: Callable[[int], str]) -> None:
        self._bar, self._text, self._total, self._spell = bar, text, total, spell
        self._of_total = "" if total is None else f" of {spell(total)}"
        self.move_to(0)

    def advance(self, count: int) -> None:
        self.move_to(self._done + count)

    def close(self) -> None:
        self._bar.close()

    def move_to(self, done: int) -> None:
        self._done = done
        self._bar.show(f"{self._text}: {self._spell(done)}{self._of_total}", done, self._total)


@contextmanager
def counting_bar(
    text: str, total: int | None, *, shown: bool = True, spell: Callable[[int], str] = "{:,}".format
) -> Iterator[Counter]:
    with open_bar(shown=shown, timed=True) as bar:
        yield Counter(bar, text, total, spell)


def transfer_bar(text: str, size: int) -> AbstractContextManager[Counter]:
    return counting_bar(text, size, spell=filesize.decimal)
