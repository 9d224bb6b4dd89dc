"""Scores that are probabilities: one temperature divides the logits, so no class changes place."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from hubtune.reports import Confidence, Coverage

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_BINS = 15
_MOST_LOGITS, _FEWEST_ROWS = 2_000_000, 200
_MOST_FACTOR = 10
_PULL_TO_ONE = 0.5
"""About one example's worth. A few right answers in a row do not show that all will be."""

Floats = NDArray[np.float64]


def softmax_of_rows(logits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(softmax(logits, axis=1))


def rows_to_fit_on(count: int, width: int) -> int:
    """The first so many. A split is stored in random order."""
    return min(count, max(_MOST_LOGITS // width, _FEWEST_ROWS))


def fit_temperature(
    logits: NDArray[np.floating],
    truths: NDArray[np.bool_],
    activation: Callable[[Floats], Floats],
) -> float:
    """By the Brier score. Under cross-entropy, a few wrong labels would flatten every score."""
    exact = logits.astype(np.float64)

    def cost(log: float) -> float:
        errors = activation(exact * math.exp(-log)) - truths
        return float(np.vdot(errors, errors)) + _PULL_TO_ONE * log**2

    reach = math.log(_MOST_FACTOR)
    return math.exp(minimize_scalar(cost, bounds=(-reach, reach), options={"xatol": 1e-7}).x)


def confidence_of(scores: Floats, is_right: NDArray[np.bool_]) -> Confidence:
    """`scores` are those of the classes that were given."""
    bins = np.ceil(scores * _BINS).astype(np.int64)
    coverage = []
    for threshold in THRESHOLDS:
        answers = is_right[scores >= threshold]
        right = float(answers.mean()) if len(answers) else None
        coverage.append(
            Coverage(threshold=threshold, answered=len(answers) / len(scores), right=right)
        )
    error = np.abs(np.bincount(bins, scores - is_right)).sum() / len(scores)
    return Confidence(calibration_error=float(error), coverage=coverage)
