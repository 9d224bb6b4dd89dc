"""How far each metric might be on other examples like these, by the jackknife."""

import math
from collections.abc import Mapping
from statistics import pvariance

from hubtune.declaration import Declaration, Metric
from hubtune.jackknife import critical
from hubtune.reports import Replicates

_FEWEST_GROUPS = 5


def intervals_of(
    metrics: Mapping[str, float], replicates: Replicates | None, declared: Declaration
) -> dict[str, tuple[float, float]]:
    if replicates is None:
        return {}
    return {
        name: _interval(
            declared.metric(name),
            metrics[name],
            left_out,
            replicates.counts.get(name, replicates.count),
        )
        for name, left_out in replicates.metrics.items()
        if len(left_out) >= _FEWEST_GROUPS and math.isfinite(metrics.get(name, math.nan))
    }


def _interval(
    metric: Metric, value: float, left_out: list[float], examples: int
) -> tuple[float, float]:
    freedom = len(left_out) - 1
    variance, t = freedom * pvariance(left_out), critical(freedom)
    if metric.is_share:
        # Wilson's, for as many coin tosses as would vary as much. It has a width even at 100%.
        spread = value * (1 - value)
        pull = t**2 * (variance / spread if variance > 1e-12 and spread > 0 else 1 / examples)
        half = math.sqrt(pull * max(spread, 0) + pull**2 / 4)
        low, high = ((value + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    else:
        low, high = (value + side * t * math.sqrt(variance) for side in (-1, 1))
    # Each metric is a share, a correlation, or an error.
    least, most = (0 if metric.is_share else -1, 1) if metric.higher_is_better else (0, math.inf)
    return min(max(low, least), value), max(min(high, most), value)
