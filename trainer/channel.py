"""The trainer's side of its pipes: orders in, events out."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO, Self

from hubtune.events import Alive, Failed, Measured, MetricPoint, Progressed, TrainerEvent, Warned
from hubtune.orders import Message, Stop, parse_message
from hubtune.reports import Progress

PROGRESS_INTERVAL_SECONDS = 0.5


Report = Callable[[str], None]
"""Shows the user what is going on. It may raise to stop the work."""
Tick = Callable[[], None]
"""Call it now and then during long work. It may raise to stop that."""


class StopRequested(Exception):
    """The worker wants the devices back, and there is nothing more to checkpoint."""


class Channel:
    def __init__(self, orders: BinaryIO, events: BinaryIO) -> None:
        self.reports = True
        """False on the members of a cluster that only compute."""
        self.stop_requested = False
        self._orders = orders
        self._events = events
        self._points: list[MetricPoint] = []
        self._warned: set[str] = set()
        self._phase = ""
        self._progressed_at = 0.0

    @classmethod
    def take_standard_streams(cls) -> Self:
        """Keep standard output for events, and send what libraries print there to the log."""
        events = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        return cls(sys.stdin.buffer, events)

    def messages(self) -> Iterator[Message]:
        return (parse_message(line) for line in self._orders)

    def listen_for_stop(self) -> None:
        def listen() -> None:
            if any(isinstance(message, Stop) for message in self.messages()):
                self.stop_requested = self.reports

        threading.Thread(target=listen, daemon=True).start()

    def raise_if_stopped(self) -> None:
        if self.stop_requested:
            raise StopRequested

    def measure(self, split: str, name: str, step: int, value: float) -> None:
        """Queue a point. It leaves ahead of the next event."""
        self._points.append(MetricPoint(split=split, name=name, step=step, value=value))

    def progress(self, progress: Progress, *, force: bool = False) -> None:
        now = time.monotonic()
        due = now - self._progressed_at >= PROGRESS_INTERVAL_SECONDS
        if force or due or progress.phase != self._phase:
            self._progressed_at, self._phase = now, progress.phase
            self.emit(Progressed(progress=progress))

    def warn(self, code: str, message: str | None) -> None:
        """Once for each code, if there is a message."""
        if message and code not in self._warned:
            self._warned.add(code)
            self.emit(Warned(code=code, message=message))

    def show_life(self) -> None:
        """Say that long work which has no steps is advancing."""
        if time.monotonic() - self._progressed_at >= PROGRESS_INTERVAL_SECONDS:
            self._progressed_at = time.monotonic()
            self.emit(Alive())

    def emit(self, event: TrainerEvent) -> None:
        if self._points:
            points, self._points = self._points, []
            self.emit(Measured(points=points))
        if not self.reports and not isinstance(event, Failed):
            event = Alive()
        self._events.write(event.model_dump_json().encode() + b"\n")
        self._events.flush()
