"""How fast a phase's steps go, and how much of their time is spent waiting for input."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from hubtune.reports import Phase

Item = TypeVar("Item")

READINGS_PER_PHASE = 100
MOST_STEPS_PER_READING = 50


class Pace:
    def __init__(self, phase: Phase) -> None:
        self._last_step = phase.last_step
        steps = phase.last_step - phase.first_step + 1
        self._every = min(max(steps // READINGS_PER_PHASE, 1), MOST_STEPS_PER_READING)
        self._step_times: deque[float] = deque(maxlen=200)
        self._examples, self._waited, self._worked = 0, 0.0, 0.0
        self.waited = self.seconds = 0.0
        """Over all readings."""

    def waiting_for(self, batches: Iterable[Item]) -> Iterator[Item]:
        asked_at = time.perf_counter()
        for batch in batches:
            self._waited += time.perf_counter() - asked_at
            yield batch
            asked_at = time.perf_counter()

    @contextmanager
    def stepping(self, examples: int) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._step_times.append(time.perf_counter())
        self._worked += self._step_times[-1] - began
        self._examples += examples

    def reading(self, step: int) -> dict[str, float]:
        """Since the last one, without validation and checkpoints. Empty unless one is due."""
        if step % self._every and step != self._last_step:
            return {}
        seconds = self._waited + self._worked
        self.waited, self.seconds = self.waited + self._waited, self.seconds + seconds
        figures = {
            "examples_per_second": self._examples / seconds,
            "input_wait_share": self._waited / seconds,
        }
        self._examples, self._waited, self._worked = 0, 0.0, 0.0
        return figures

    def seconds_for(self, steps: int) -> float | None:
        times = self._step_times
        return (times[-1] - times[0]) / (len(times) - 1) * steps if len(times) > 2 else None
