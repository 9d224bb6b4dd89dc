"""A language model's metrics."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...data.examples import Split
from ...data.targets.prepare import ALTERNATIVE
from ...training.batches import Rows

ROWS_GENERATED = 200
CHATS_ANSWERED = 48
"""Fewer, since the untuned model answers them too, and at length."""

_WITHOUT_SPACES = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana and Han.


def sampled_rows(split: Split) -> Rows:
    """Prepared examples lie in a seeded, random order."""
    return np.arange(min(len(split), CHATS_ANSWERED if split.has("ids") else ROWS_GENERATED))


def targets_of(split: Split, rows: Rows) -> list[list[str]]:
    return [
        [each.decode() for each in cell.split(ALTERNATIVE)] for cell in split.read("target", rows)
    ]


def rouge_l(prediction: str, targets: Sequence[str]) -> float:
    """The F1 of the longest common subsequence of words, against the nearest target.

    For English it is the usual figure without stemming. That one drops every other alphabet.
    """
    written = _words(prediction)
    return max(
        2 * _common_length(written, wanted) / (len(written) + len(wanted))
        for wanted in map(_words, targets)
    )


def metrics_of(
    losses: Sequence[NDArray[np.float32]], split: Split, predictions: Sequence[str]
) -> dict[str, float]:
    """`predictions` are for the sampled rows."""
    total, tokens = np.concatenate(losses).sum(axis=0, dtype=np.float64)
    scores = list(map(rouge_l, predictions, targets_of(split, sampled_rows(split))))
    return {"loss": float(total / tokens), "rouge_l": float(np.mean(scores))}


def _words(text: str) -> list[str]:
    """Of letters, their marks and digits."""
    kept = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text)
    return _WITHOUT_SPACES.sub(r" \g<0> ", kept.casefold()).split() or [text]


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    lengths = [0] * (len(second) + 1)
    for word in first:
        above, lengths = lengths, [0]
        for at, other in enumerate(second):
            lengths.append(above[at] + 1 if word == other else max(above[at + 1], lengths[at]))
    return lengths[-1]
