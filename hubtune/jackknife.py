"""A paired test by the delete-a-group jackknife, in plain Python: the API has no SciPy."""

import math
from collections.abc import Sequence
from statistics import pvariance
from typing import NamedTuple

LEVEL = 0.05
_SMALL = 1 / 3
"""Of the usual group's difference. Below it, a group only shifts the metric's denominators."""


class PairedTest(NamedTuple):
    p_value: float
    margin: float | None
    """Half of the interval. None where too few groups differ for any outcome to be clear."""


def standard_error(left_out: Sequence[float]) -> float:
    return math.sqrt((len(left_out) - 1) * pvariance(left_out))


def paired_test(difference: float, left_out: Sequence[float]) -> PairedTest:
    """`left_out` is the difference again, without each of at least two groups in turn."""
    freedom = len(left_out) - 1
    error = standard_error(left_out)
    by_t = beyond(abs(difference) / error, freedom) if error else 0.0
    # Student's t trusts four wins out of four, which a coin gives one time in eight.
    by_coins = min(2.0 ** (1 - _groups_that_differ(difference, left_out)), 1.0)
    return PairedTest(max(by_t, by_coins), critical(freedom) * error if by_coins < LEVEL else None)


def _groups_that_differ(difference: float, left_out: Sequence[float]) -> int:
    """By Tukey's pseudo-values, which for a mean are each group's own difference."""
    count = len(left_out)
    own = [count * difference - (count - 1) * each for each in left_out]
    usual = math.hypot(*own) / math.sqrt(count)
    return sum(abs(each) > _SMALL * usual for each in own)


def beyond(t: float, freedom: int) -> float:
    """The chance that Student's t is further from 0, by its finite series in cosines."""
    angle, is_odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    total, term = 0.0, math.cos(angle) if is_odd else 1.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return max(1 - ((angle + within) * 2 / math.pi if is_odd else within), 0.0)


def critical(freedom: int) -> float:
    """The t that chance passes with the probability `LEVEL`, by bisection."""
    low, high = 0.0, 1 / LEVEL
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if beyond(middle, freedom) > LEVEL else (low, middle)
    return high
