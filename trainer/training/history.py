"""Every metric point so far. Checkpoints carry it, so the last attempt can publish them all."""

import time
from array import array
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..weights import Arrays


class History:
    def __init__(self, saved: Arrays | None = None) -> None:
        self._series: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        for key, points in (saved or {}).items():
            self._series[key].frombytes(points.tobytes())

    def add(self, split: str, name: str, step: int, value: float) -> None:
        self._series[f"{split}/{name}"].extend((step, value, time.time()))

    def arrays(self) -> Arrays:
        """By `SPLIT/NAME`, a row of step, value and Unix time for each point."""
        return {key: np.array(points).reshape(-1, 3) for key, points in self._series.items()}

    def __iter__(self) -> Iterator[tuple[str, str, NDArray[np.float64]]]:
        for key, points in sorted(self.arrays().items()):
            split, _, name = key.partition("/")
            yield split, name, points
