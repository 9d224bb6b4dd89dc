"""How far each metric might be on other examples like these, by the jackknife."""

import math
from statistics import harmonic_mean

from hubtune.declaration import Declaration, Metric
from hubtune.jackknife import critical, standard_error
from hubtune.reports import Replicates

from .export import Scored

_FEWEST_GROUPS = 5


def intervals_of(
    scored: Scored, replicates: Replicates | None, declared: Declaration
) -> dict[str, tuple[float, float]]:
    if replicates is None:
        return {}
    supports = [each.support for each in scored.per_class.values() if each.support]
    found = {}
    for name, left_out in replicates.metrics.items():
        value = scored.metrics.get(name, math.nan)
        if len(left_out) < _FEWEST_GROUPS or not math.isfinite(value):
            continue
        metric = declared.metric(name)
        error, t = standard_error(left_out), critical(len(left_out) - 1)
        if not metric.is_share:
            found[name] = _within_bounds(metric, value, t * error)
            continue
        # As many coin tosses as would vary as much.
        tosses: float = sum(supports) or replicates.counts.get(name, replicates.count)
        if error > 1e-6 and 0 < value < 1:
            tosses = value * (1 - value) / error**2
        if name in scored.over_classes and supports:
            tosses = min(tosses, len(supports) * harmonic_mean(supports))
        found[name] = _wilson(value, t**2 / tosses)
    return found


def _wilson(share: float, pull: float) -> tuple[float, float]:
    """It has a width even at 100%."""
    half = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return min(max(low, 0), share), max(min(high, 1), share)


def _within_bounds(metric: Metric, value: float, half: float) -> tuple[float, float]:
    """What is no share is a correlation or an error."""
    least, most = (-1, 1) if metric.higher_is_better else (0, math.inf)
    return min(max(value - half, least), value), max(min(value + half, most), value)
