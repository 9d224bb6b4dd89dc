"""Successive halving whose outcome does not depend on the order in which trials report.

A verdict is given as soon as it would hold whatever the others report, so none is ever taken back.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hubtune.declaration import Metric

Merit = tuple[float, float]
"""Lower is better."""

_CUTS = ((0.25, 2), (0.5, 3))
"""The first is the milder: at a quarter the rate is near its peak, and scores jump about."""
_LEAST_FINALISTS = 2
_DIGITS = 4  # Other numbers of devices give scores that differ from the fifth digit on.


class Rung(NamedTuple):
    share: float
    keeps: int


class Run(NamedTuple):
    """A trial so far."""

    merits: Sequence[Merit] = ()
    """At each rung that it has reached."""
    is_lost: bool = False
    """It will report nothing more. What it has reported stands."""


@dataclass
class Standings:
    """Of trials by number."""

    may_reach: dict[int, int]
    """How many rungs each has earned."""
    pruned: set[int] = field(default_factory=set)
    ranking: list[int] = field(default_factory=list)
    """Those that have reported: the furthest first, and among those the best."""
    is_final: bool = True


def rungs_for(trials: int, *, halving: bool) -> list[Rung]:
    rungs, left = [], trials
    for share, divisor in _CUTS if halving else ():
        if (kept := max(left // divisor, _LEAST_FINALISTS)) < left:
            rungs.append(Rung(share, kept))
            left = kept
    return [*rungs, Rung(1.0, left)]


def merit_of(metrics: Mapping[str, float], metric: Metric) -> Merit:
    def rounded(name: str, sign: int) -> float:
        return sign * float(f"{metrics[name]:.{_DIGITS}g}") if name in metrics else math.inf

    return rounded(metric.name, -1 if metric.higher_is_better else 1), rounded("loss", 1)


def judge(runs: Sequence[Run], planned: int, rungs: Sequence[Rung]) -> Standings:
    """`runs` are by number. The rest of the `planned` trials have not begun."""
    entrants = list(range(len(runs)))
    standings = Standings(dict.fromkeys(entrants, 1))
    yet_to_enter = planned - len(runs)
    for level, rung in enumerate(rungs):
        reported = [number for number in entrants if len(runs[number].merits) > level]
        reported.sort(key=lambda number: (runs[number].merits[level], number))
        under_way = sum(not runs[number].is_lost for number in {*entrants} - {*reported})
        awaited = yet_to_enter + under_way
        standings.is_final &= not awaited
        standings.ranking = [*dict.fromkeys([*reported, *standings.ranking])]
        if rung is not rungs[-1]:
            # These stay among the kept even if every awaited trial beats them.
            entrants = reported[: max(rung.keeps - awaited, 0)]
            standings.may_reach |= dict.fromkeys(entrants, level + 2)
            standings.pruned.update(reported[rung.keeps :])
            yet_to_enter = min(rung.keeps, len(reported) + awaited) - len(entrants)
    return standings
