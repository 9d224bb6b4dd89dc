"""Examples whose label is probably wrong, by heads that have not seen them.

Each head is a linear discriminant on the frozen features. That has a closed form, so it takes a few
passes over them and no optimizer, and a wrong label hardly moves it.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import nsmallest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.special import log_softmax

from .calibration import Floats, fit_temperature, rows_to_fit_on, softmax_of_rows

FOLDS = 5
MOST_SUSPECTS = 10_000
LEAST_ODDS = 4
"""Of another class against the label."""
_FEWEST_EXAMPLES = 3
"""Of a class. With fewer, its own examples look wrong, and others' look like it by chance."""
_MOST_TEMPERATURE = 100
_NUMBERS_AT_ONCE = 2**21


class Labelled(NamedTuple):
    features: NDArray[np.float32]
    labels: NDArray[np.int32]


class Suspect(NamedTuple):
    log_score: float
    """Of its label."""
    split: int
    row: int
    suggested: int
    suggested_score: float


class _Chunk(NamedTuple):
    split: int
    rows: range
    features: Floats
    labels: NDArray[np.int32]


class _Moments(NamedTuple):
    counts: NDArray[np.int64]
    sums: Floats
    """By class."""
    products: Floats


def find_suspects(
    splits: Sequence[Labelled], classes: int, tick: Callable[[], None]
) -> list[Suspect]:
    """The least likely labels first."""
    width = splits[0].features.shape[1]

    def chunks(folds: Sequence[int]) -> Iterator[_Chunk]:
        span = FOLDS * max(_NUMBERS_AT_ONCE // max(width, classes), 1)
        for number, (features, labels) in enumerate(splits):
            for start in (at + fold for at in range(0, len(labels), span) for fold in folds):
                if rows := range(start, len(labels))[:span:FOLDS]:
                    tick()
                    yield _Chunk(number, rows, features[rows].astype(np.float64), labels[rows])

    whole = _moments(chunks(range(FOLDS)), classes, width)
    found: list[Suspect] = []
    for fold in range(FOLDS):
        held_out = _moments(chunks([fold]), classes, width)
        seen = _Moments(*map(np.subtract, whole, held_out))
        is_known = seen.counts >= _FEWEST_EXAMPLES
        if is_known.sum() < 2 or not held_out.counts[is_known].any():
            continue
        logits = _discriminant(seen, is_known)
        temperature = _temperature(logits, chunks([fold]), is_known)
        for chunk in chunks([fold]):
            scores = log_softmax(logits(chunk.features) / temperature, axis=1)
            found = nsmallest(MOST_SUSPECTS, [*found, *_doubted(chunk, scores, is_known)])
    return found


def _moments(chunks: Iterator[_Chunk], classes: int, width: int) -> _Moments:
    found = _Moments(
        np.zeros(classes, np.int64), np.zeros((classes, width)), np.zeros((width,) * 2)
    )
    for _, _, features, labels in chunks:
        np.add.at(found.counts, labels, 1)
        np.add.at(found.sums, labels, features)
        found.products[:] += features.T @ features
    return found


def _discriminant(seen: _Moments, is_known: NDArray[np.bool_]) -> Callable[[Floats], Floats]:
    """Classes weigh alike, or a rare one's examples would all be suspects."""
    count, width = seen.counts.sum(), len(seen.products)
    means = seen.sums / np.maximum(seen.counts, 1)[:, None]
    covariance = (seen.products - means.T @ seen.sums) / count
    # Toward a sphere, as far as there are too few examples to measure so many dimensions.
    sphere = max(np.trace(covariance) / width, 1e-12) * np.eye(width)
    covariance += (sphere - covariance) * width / (width + count)
    kernel = solve(covariance, means.T, assume_a="sym")
    bias = np.where(is_known, -np.einsum("cw,wc->c", means, kernel) / 2, -np.inf)
    return lambda features: features @ kernel + bias


def _temperature(
    logits: Callable[[Floats], Floats], chunks: Iterator[_Chunk], is_known: NDArray[np.bool_]
) -> float:
    wanted, classes = rows_to_fit_on(_NUMBERS_AT_ONCE, len(is_known)), np.arange(len(is_known))
    found, truths = [], []
    for _, _, features, labels in chunks:
        rows = np.flatnonzero(is_known[labels])[:wanted]
        found.append(logits(features[rows]))
        truths.append(labels[rows, None] == classes)
        if not (wanted := wanted - len(rows)):
            break
    return fit_temperature(np.vstack(found), np.vstack(truths), softmax_of_rows, _MOST_TEMPERATURE)


def _doubted(chunk: _Chunk, scores: Floats, is_known: NDArray[np.bool_]) -> Iterator[Suspect]:
    own, top = scores[np.arange(len(scores)), chunk.labels], scores.max(axis=1)
    for at in np.flatnonzero(is_known[chunk.labels] & (top - own >= np.log(LEAST_ODDS))):
        suggested = int(scores[at].argmax())
        yield Suspect(own[at], chunk.split, chunk.rows[at], suggested, float(np.exp(top[at])))
