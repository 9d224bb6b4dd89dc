"""A trial's settings: from the seed, its number, and for TPE a fixed set of earlier results."""

import math
import random
from collections.abc import Sequence
from itertools import product
from typing import Any

from hubtune.search.halving import Run
from hubtune.search.space import Point, Space, is_read, is_whole
from hubtune.sweeps import Method, Range

_LEAST_LAG = 4
_LEAST_TOLD = 4
_MOST_REDRAWS = 10_000


def next_point(
    space: Space,
    method: Method,
    seed: int,
    planned: int,
    earlier: Sequence[Point],
    runs: Sequence[Run],
) -> Point | None:
    """For the trial after the `earlier` ones. None while a result that it needs is awaited."""
    number = len(earlier)
    if method == "grid":
        # The first trials then read every model and size at once, and none waits for another.
        fields = sorted(space, key=is_read)
        grid = product(*(space[field] for field in fields))
        return dict(zip(fields, list(grid)[number], strict=True))
    chance = random.Random(f"{seed}/{number}")
    point = None
    # It is never told of the latest trials, so that many can run at once.
    told = number + 1 - max(_LEAST_LAG, planned // 5)
    if method == "tpe" and told >= _LEAST_TOLD:
        if not all(run.merits or run.is_lost for run in runs[:told]):
            return None
        from hubtune.search import tpe  # Optuna takes half a second to import.

        point = _tidied(space, tpe.suggest(space, chance.getrandbits(32), earlier, runs[:told]))
    for _ in range(_MOST_REDRAWS):
        if point and point not in earlier:
            break
        point = _tidied(space, {field: _draw(field, space[field], chance) for field in space})
    return point


def _draw(field: str, values: list[Any] | Range, chance: random.Random) -> Any:
    if not isinstance(values, Range):
        return chance.choice(values)
    margin = 0.5 if is_whole(field) else 0  # Or rounding would give each end half its chance.
    low, high = values.min - margin, values.max + margin
    if values.log:
        return math.exp(chance.uniform(math.log(low), math.log(high)))
    return chance.uniform(low, high)


def _tidied(space: Space, point: Point) -> Point:
    """Numbers that a person can read and type again."""

    def tidy(field: str, value: Any) -> Any:
        if not isinstance(span := space[field], Range):
            return value
        digits = 3 + round(math.log10(span.max / (span.max - span.min)))
        short = round(value) if is_whole(field) else float(f"{value:.{digits}g}")
        return type(short)(min(max(short, span.min), span.max))

    return {field: tidy(field, point[field]) for field in space}
