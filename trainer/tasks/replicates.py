"""For a paired test between jobs: a task's metrics again, without each group of its examples.

Groups follow from what the examples hold, so jobs on the same examples have the same ones, whatever
their models and however their rows are ordered.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubtune.reports import Replicates

from ..data.examples import Split

GROUPS = 40
_BYTES_AT_ONCE = 2**24
_ROWS_AT_ONCE = 4096
_INPUTS = ("input", "input_pair", "input_context", "input_table", "input_history")

Kept = NDArray[np.bool_] | slice
"""The examples to score, as an index."""
ALL = slice(None)
Measure = Callable[[Kept], Mapping[str, float]]


class Groups:
    """`truths` has each row's right answer. It names classes, whose numbers differ between jobs.

    Rows that are equal in the field `together`, or else in their inputs, are not independent, and
    share a group. `sample` keeps only that many of the first rows.
    """

    def __init__(
        self,
        split: Split,
        truths: Iterable[object],
        *,
        together: str | None = None,
        sample: int | None = None,
    ) -> None:
        fields = {name: _hashes(cells(split, name, sample)) for name in _INPUTS if split.has(name)}
        inputs = _joined(*fields.values())
        self._examples = _joined(inputs, _hashes(ascii(each).encode() for each in truths))
        # Dealt like cards, in the order of their hashes, so that groups are about equally large.
        units, ranks = np.unique(fields[together] if together else inputs, return_inverse=True)
        self._count, self._of_rows = min(len(units), GROUPS), ranks % GROUPS

    def digest(self, values: NDArray[Any] | None = None) -> str:
        """Of the examples in any order, and of a number that each has."""
        own = self._examples
        if values is not None:
            own = _joined(own, values.astype(np.float64).view(np.uint64))
        return blake2b(np.sort(own).tobytes(), digest_size=16).hexdigest()

    def replicates(self, measure: Measure, **bases: str) -> Replicates:
        """A metric that has no value without some group is left out."""
        groups = range(self._count if self._count > 1 else 0)
        found = [measure(self._of_rows != group) for group in groups]
        series = {name: [each[name] for each in found] for name in (found[0] if found else ())}
        return Replicates(
            examples=self.digest(),
            count=len(self._examples),
            metrics={name: own for name, own in series.items() if all(map(math.isfinite, own))},
            bases=bases,
        )


def cells(split: Split, field: str, count: int | None = None) -> Iterator[bytes]:
    """Of the first rows, or of all. Few are in memory at once."""
    filled = np.cumsum(np.maximum(split.sizes(field)[:count], _BYTES_AT_ONCE // _ROWS_AT_ONCE))
    ends = np.flatnonzero(np.diff(filled // _BYTES_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(filled)), ends):
        yield from split.read(field, rows)


def names_of(numbers: Iterable[float], classes: Sequence[str]) -> list[str]:
    return [classes[int(each)] for each in numbers]


def _hashes(values: Iterable[bytes]) -> NDArray[np.uint64]:
    digests = (blake2b(each, digest_size=8).digest() for each in values)
    return np.fromiter(map(int.from_bytes, digests), np.uint64)


def _joined(*columns: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return _hashes(row.tobytes() for row in np.stack(columns, axis=1))
