"""Work on daemon threads. One that hangs on an executor's would keep the process from exiting."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from hubtune.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")


def in_background(work: Callable[[], T], name: str) -> Future[T]:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome


class Loop(ABC):
    """Calls `run_once` after each pause, or sooner when woken. No error ends it."""

    def __init__(self, name: str, pause_seconds: float | None, *, at_once: bool = False) -> None:
        self._pause_seconds = pause_seconds
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=[at_once], name=name, daemon=True)

    @abstractmethod
    def run_once(self) -> None: ...

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()
        self._thread.join(timeout=5)

    def _pause(self, worked_seconds: float) -> None:
        self._woken.wait(self._pause_seconds)

    def _run(self, at_once: bool) -> None:
        if not at_once:
            self._pause(0)
        while not self._stopping.is_set():
            self._woken.clear()
            began = time.monotonic()
            try:
                self.run_once()
            except Unavailable as error:
                log.warning("The %s must wait: %s", self._thread.name, error.__cause__ or error)
            except Exception:
                log.exception("The %s failed", self._thread.name)
            self._pause(time.monotonic() - began)
