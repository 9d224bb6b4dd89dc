"""The metrics of predicted numbers."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from hubtune.reports import Replicates

from ...data.examples import Split
from ...data.labelled.truths import values_of
from ..replicates import Groups


def correlation(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    """Pearson's. It has no value where either side is constant, and is then given as 0."""
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) > 0 and np.ptp(other) > 0 else 0.0


def number_metrics(
    truths: NDArray[np.float64], predicted: NDArray[np.float64], deviation: float
) -> dict[str, float]:
    """`deviation` is of the training values, so guessing their mean has a loss of about 1."""
    errors = predicted - truths
    rmse = float(np.sqrt(np.mean(errors**2)))
    return {
        "loss": (rmse / deviation) ** 2,
        "rmse": rmse,
        "mae": float(np.abs(errors).mean()),
        "pearson": correlation(truths, predicted),
        "spearman": correlation(rankdata(truths), rankdata(predicted)),
    }


def number_replicates(split: Split, predicted: NDArray[np.float64], deviation: float) -> Replicates:
    truths = values_of(split)
    return Groups(split, truths.tolist()).replicates(
        lambda kept: number_metrics(truths[kept], predicted[kept], deviation),
        loss=f"deviation {deviation:.9g}",
    )
