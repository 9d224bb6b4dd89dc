"""Which examples each step sees. It depends on the seed and the step, never on the devices."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hubtune.reports import Phase

Rows = NDArray[np.int64]
Item = TypeVar("Item")
Loaded = TypeVar("Loaded")

BATCHES_PER_GROUP = 50
"""Texts are sorted by length within this many batches: little padding, yet new mates each epoch."""


def divide_up(total: int, parts: int) -> int:
    return -(-total // parts)


def rows_per_pass(batch_size: int, replicas: int, accumulation_steps: int) -> int:
    """How many examples a device holds at once."""
    return divide_up(batch_size, replicas * accumulation_steps)


@dataclass(frozen=True)
class Share:
    """The part of one batch that this process loads."""

    batch: Rows
    """The examples of the whole batch, over all hosts."""
    positions: Rows
    """This process's places in it. Places past its end are padding."""
    step: int | None
    """None when the batch is not for training."""

    @property
    def real(self) -> NDArray[np.bool_]:
        return self.positions < len(self.batch)

    @property
    def source(self) -> Rows:
        """Padding repeats real places: an empty row can make a NaN, and 0 times NaN is NaN."""
        return self.positions % len(self.batch)

    @property
    def rows(self) -> Rows:
        return self.batch[self.source]


def share_of(batch: Rows, step: int | None, local: range, replicas: int, passes: int = 1) -> Share:
    """Give each replica an equal run of neighbouring places, a whole number of passes long."""
    each = rows_per_pass(len(batch), replicas, passes) * passes
    return Share(batch, np.arange(local.start * each, local.stop * each), step)


def epoch_batches(
    count: int, batch_size: int, lengths: Rows | None, seed: int, first_step: int
) -> list[Rows]:
    """Every example once, in batches of which at most one is short."""
    random = np.random.default_rng([seed, first_step])
    order = random.permutation(count)
    if lengths is not None:
        groups = _cut(order, batch_size * BATCHES_PER_GROUP)
        order = np.concatenate([each[np.argsort(lengths[each], kind="stable")] for each in groups])
    batches = _cut(order, batch_size)
    return batches if lengths is None else [batches[i] for i in random.permutation(len(batches))]


def phase_batches(
    phase: Phase, count: int, lengths: Rows | None, seed: int, after_step: int
) -> Iterator[tuple[int, Rows]]:
    """The steps of a phase that are still to come, each with its batch."""
    steps_per_epoch = divide_up(count, phase.batch_size)
    for first in range(phase.first_step, phase.last_step + 1, steps_per_epoch):
        if first + steps_per_epoch > after_step + 1:
            batches = epoch_batches(count, phase.batch_size, lengths, seed, first)
            yield from (each for each in enumerate(batches, first) if each[0] > after_step)


def inference_batches(rows: Rows, batch_size: int, lengths: Rows | None) -> list[Rows]:
    if lengths is not None:  # Longest first, so that running out of memory happens at once.
        rows = rows[np.argsort(-lengths[rows], kind="stable")]
    return _cut(rows, batch_size)


def prefetched(
    load: Callable[[Item], Loaded], items: Iterable[Item], ahead: int = 3, threads: int = 1
) -> Iterator[tuple[Item, Loaded]]:
    """Load on another thread while the devices work."""
    waiting: deque[tuple[Item, Future[Loaded]]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="prefetch") as loader:
        for item in items:
            waiting.append((item, loader.submit(load, item)))
            if len(waiting) > ahead:
                first, loading = waiting.popleft()
                yield first, loading.result()
        for first, loading in waiting:
            yield first, loading.result()


def _cut(rows: Rows, size: int) -> list[Rows]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
