"""A language model's metrics."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from hubtune.reports import Replicates

from ...data.examples import Split
from ...data.targets.prepare import ALTERNATIVE
from ...training.batches import Rows
from ..replicates import ALL, Groups, Kept, cells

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


class Scores:
    """`losses` are batches of rows, with each row's summed loss and its count of tokens.
    `predictions` are for the sampled rows.
    """

    def __init__(
        self,
        split: Split,
        losses: Iterable[tuple[Rows, NDArray[np.float32]]],
        predictions: Sequence[str],
    ) -> None:
        self._split, self._losses = split, np.zeros((len(split), 2))
        for rows, own in losses:
            self._losses[rows] = own
        self._rouge = np.array([*map(rouge_l, predictions, targets_of(split, sampled_rows(split)))])

    def metrics(self) -> dict[str, float]:
        return self._loss(ALL) | self._rouge_l(ALL)

    def replicates(self) -> Replicates:
        """A loss for each token compares only between jobs that cut the texts alike."""
        split, size = self._split, len(self._rouge)
        every = Groups(split, cells(split, "target"))
        found = every.replicates(self._loss, loss=every.digest(self._losses[:, 1]))
        sample = Groups(split, cells(split, "target", size), sample=size).replicates(self._rouge_l)
        found.metrics |= sample.metrics
        found.counts["rouge_l"], found.bases["rouge_l"] = size, sample.examples
        return found

    def _loss(self, kept: Kept) -> dict[str, float]:
        total, tokens = self._losses[kept].sum(axis=0)
        return {"loss": float(total / max(tokens, 1))}

    def _rouge_l(self, kept: Kept) -> dict[str, float]:
        return {"rouge_l": float(self._rouge[kept].mean())}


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
