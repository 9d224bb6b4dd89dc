"""Examples whose label is probably wrong, by heads on frozen features that have not seen them."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from heapq import nsmallest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from ...training.batches import Rows
from .calibration import fit_temperature, rows_to_fit_on, softmax_of_rows

FOLDS = 5
MOST_SUSPECTS = 10_000
LEAST_ODDS = 4
"""Of another class against the label."""
_FEWEST_OF_A_CLASS = 3
"""With fewer, its own examples look wrong, and others' look like it by chance."""
_ROWS_FITTED, _ENOUGH_OF_A_CLASS = 30_000, 20
_MOST_PRODUCTS = 2e10
"""Of rows, features and classes. A head then takes about a minute."""
_PRIOR_VARIANCE = 2
"""Of a logit. Much more, and a head would bend to fit the wrong labels that it sees."""
_NUMBERS_AT_ONCE = 2**21

Features = NDArray[np.float32]


class Labelled(NamedTuple):
    features: Features
    labels: NDArray[np.int32]


class Suspect(NamedTuple):
    log_score: float
    """Of its label."""
    split: int
    row: int
    suggested: int
    suggested_score: float


def is_affordable(examples: int, width: int, classes: int) -> bool:
    return min(examples, classes * _most_of_a_class(classes)) * width * classes <= _MOST_PRODUCTS


def find_suspects(splits: Sequence[Labelled], tick: Callable[[], None]) -> list[Suspect] | None:
    """The least likely labels first. None if there are too few examples to judge any."""
    labels, width = np.concatenate([each.labels for each in splits]), splits[0].features.shape[1]
    starts = np.cumsum([0, *(len(each.labels) for each in splits)])

    def features(rows: Rows) -> Features:
        tick()
        parts = zip(
            splits, np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False
        )
        return np.concatenate([split.features[own - start] for split, own, start in parts])

    def doubted(seen: Rows, held_out: Rows) -> Iterator[Suspect]:
        classes, logits = np.unique(labels[seen]), _fitted(features(seen), labels[seen])
        sample = held_out[: rows_to_fit_on(len(held_out), len(classes))]
        truths = labels[sample, None] == classes
        temperature = fit_temperature(logits(features(sample)), truths, softmax_of_rows)
        size = max(_NUMBERS_AT_ONCE // max(width, len(classes)), 1)
        for rows in np.split(held_out, range(size, len(held_out), size)):
            scores = log_softmax(logits(features(rows)) / temperature, axis=1)
            own, top = scores[labels[rows, None] == classes], scores.max(axis=1)
            for at in np.flatnonzero(top - own >= np.log(LEAST_ODDS)):
                split = int(np.searchsorted(starts, rows[at], "right")) - 1
                row, suggested = rows[at] - starts[split], classes[scores[at].argmax()]
                yield Suspect(own[at], split, row, suggested, np.exp(top[at]))

    folds = [*_folds(labels)]
    # NumPy's and SciPy's threads would spin against each other between the small products.
    with threadpool_limits(1):
        found = nsmallest(MOST_SUSPECTS, (each for fold in folds for each in doubted(*fold)))
    return found if folds else None


def _most_of_a_class(classes: int) -> int:
    return max(_ROWS_FITTED // classes, _ENOUGH_OF_A_CLASS)


def _folds(labels: NDArray[np.int32]) -> Iterator[tuple[Rows, Rows]]:
    """The rows to fit a head on, and those for it to judge. Each class is dealt out evenly."""
    counts, order = np.bincount(labels), np.argsort(labels, kind="stable")
    turns = np.argsort(order)
    is_early = turns - (np.cumsum(counts) - counts)[labels] < _most_of_a_class(len(counts))
    for fold in range(FOLDS):
        is_held = turns % FOLDS == fold
        is_known = np.bincount(labels[~is_held], minlength=len(counts)) >= _FEWEST_OF_A_CLASS
        held_out = np.flatnonzero(is_held & is_known[labels])
        if is_known.sum() >= 2 and len(held_out):
            yield np.flatnonzero(~is_held & is_early & is_known[labels]), held_out


def _fitted(features: Features, labels: NDArray[np.int32]) -> Callable[[Features], Features]:
    """Classes weigh alike, or a rare one's examples would all be suspects."""
    mean = features.mean(axis=0)
    length = max(float(np.sqrt(features.var(axis=0).sum())), 1e-6)
    head = LogisticRegression(C=_PRIOR_VARIANCE, class_weight="balanced", tol=1e-4)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        head.fit((features - mean) / length, labels)

    def logits(others: Features) -> Features:
        found = head.decision_function((others - mean) / length)
        # For two classes, it gives only the second's lead.
        return np.asarray(found if found.ndim > 1 else np.stack([0 * found, found], axis=1))

    return logits
