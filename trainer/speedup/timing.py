"""Time several functions side by side, on a host that may be busy with other work."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from ..channel import Tick

FEWEST_ROUNDS, MOST_ROUNDS = 7, 60
ENOUGH_SECONDS = 12
QUANTILE = 0.2
"""Other work only ever adds time, so the quick runs are the true ones."""


def side_by_side(runs: Sequence[Callable[[], object]], tick: Tick) -> list[float]:
    """Milliseconds for each. They take turns, so a change in the load falls on all alike."""

    def timed(run: Callable[[], object]) -> float:
        tick()
        began = time.perf_counter()
        run()
        return 1000 * (time.perf_counter() - began)

    for run in runs:  # The first call optimizes the graph.
        timed(run)
    rounds: list[list[float]] = []
    deadline = time.monotonic() + ENOUGH_SECONDS
    while len(rounds) < (MOST_ROUNDS if time.monotonic() < deadline else FEWEST_ROUNDS):
        rounds.append([*map(timed, runs)])
    return [*map(float, np.quantile(rounds, QUANTILE, axis=0))]
