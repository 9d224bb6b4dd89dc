"""Slow work that keeps reporting, and can be cancelled even while a socket is silent."""

import errno
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import TypeVar

from hubtune.background import in_background
from hubtune.errors import ErrorCode, Unavailable

T = TypeVar("T")

REPORT_EVERY_SECONDS = 1.0


class Abandoned(BaseException):
    """The caller has gone. No Exception, so that no handler retries it."""


class Progress:
    """The work's side of `run_reporting`. Each method raises Abandoned after a cancel."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.abandoned = threading.Event()

    def say(self, text: str) -> None:
        self.check()
        self.text = text

    def count(self, action: str, done: int, total: int | None = None) -> None:
        of_total = f" of {format_size(total)}" if total else ""
        self.say(f"{action}: {format_size(done)}{of_total}")

    def sleep(self, seconds: float) -> None:
        self.abandoned.wait(seconds)
        self.check()

    def check(self) -> None:
        if self.abandoned.is_set():
            raise Abandoned


def run_reporting(text: str, work: Callable[[Progress], T], report: Callable[[str], None]) -> T:
    """Run `work` on a thread, and call `report` on this one until the work ends or it raises."""
    progress = Progress(text)
    report(text)
    outcome = in_background(lambda: work(progress), "fetch")
    try:
        while not wait([outcome], REPORT_EVERY_SECONDS).done:
            report(progress.text)
    finally:
        progress.abandoned.set()
    with explaining_disk_errors():
        return outcome.result()


@contextmanager
def explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise Unavailable(
            ErrorCode.STORAGE_FAILED,
            f"The worker's disk {'is full' if full else 'failed'}: {error}.",
            hint="Check that HUBTUNE_HOME on the worker is writable and has free space.",
        ) from error


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
