"""Seeded, stratified splits that keep equal examples on one side."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WHOLE_NAMES: dict[str, SplitName] = {
    "trn": "train",
    **dict.fromkeys(("eval", "evaluation", "devel"), "validation"),
    **dict.fromkeys(("tst", "holdout", "heldout"), "test"),
}
"""As a part of a name, these are too often about something else."""
_MOST_GROWTH = 2
"""Of a held-out split, for the sake of rare labels."""


def split_named(name: str) -> SplitName | None:
    """Such as `Train`, `bank_val.csv`, `test1`, `trainingSet` or `held-out`."""
    name = unicodedata.normalize("NFKC", name)
    if conll := re.search(r"\btest([ab])\b", name):  # As in CoNLL's eng.testa and eng.testb.
        return "validation" if conll[1] == "a" else "test"
    words = (each.lower() for each in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    splits = {SPLIT_WORDS.get(word.removesuffix("set")) for word in words} - {None}
    whole = re.sub(r"[\W\d_]+|of(?=-\d)|(data|set)+$", "", name.partition(".")[0].lower())
    return splits.pop() if len(splits) == 1 else _WHOLE_NAMES.get(whole)


def splits_named(names: Sequence[str]) -> list[SplitName | None]:
    """Of things that lie side by side. Beside `val`, `eval` could be anything."""
    splits = [*map(split_named, names)]
    is_plain = [
        any(word in name.lower().replace("eval", "") for word in SPLIT_WORDS) for name in names
    ]
    claimed = set(compress(splits, is_plain))
    return [
        None if not plain and split in claimed else split
        for split, plain in zip(splits, is_plain, strict=True)
    ]


def default_validation_count(examples: int) -> int:
    """A fifth until that is 500 examples, then at least a twentieth, up to 10,000."""
    return max(1, round(min(10_000, max(min(examples / 5, 500), examples / 20))))


def hold_out(
    keys: NDArray[np.uint64], strata: NDArray[np.int32], count: int, *, for_rare: bool = False
) -> NDArray[np.bool_]:
    """Marks about `count` examples, from each stratum by its size, and leaves each at least one.

    `keys` are sorted, seeded hashes of the examples. So their order is already random, equal
    examples are neighbours, and the order of the user's rows makes no difference.

    `for_rare` marks more of a small stratum, up to a fifth, so that its score is not one example's.
    """
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    group_of = np.cumsum(is_first) - 1
    sizes = np.bincount(group_of)
    group_strata = strata[is_first]
    totals = np.bincount(strata)
    wanted = _shares(totals, count)
    if for_rare:
        wanted = np.maximum(wanted, np.minimum(totals // 5, max(5, 100 // len(totals))))

    last_groups = np.zeros(len(wanted), np.int64)
    np.maximum.at(last_groups, strata, group_of)
    free = np.ones(len(sizes), np.bool_)
    free[last_groups] = False

    held = np.zeros(len(sizes), np.bool_)
    candidates = np.flatnonzero(free)
    candidates = candidates[np.argsort(group_strata[candidates], kind="stable")]
    ends = np.cumsum(np.bincount(group_strata[candidates], minlength=len(wanted)))
    for groups, room in zip(np.split(candidates, ends[:-1]), wanted.tolist(), strict=True):
        if room and len(groups):
            held[groups[_fill(sizes[groups], room)]] = True
    return np.asarray(held[group_of], np.bool_)


def rarest_labels(labels: csr_array) -> NDArray[np.int64]:
    """Strata for examples with several labels. Those with none make one more."""
    ranks = np.argsort(np.argsort(labels.sum(axis=0), kind="stable"))
    rarest = np.full(labels.shape[0], len(ranks))
    rows, columns = labels.nonzero()
    np.minimum.at(rarest, rows, ranks[columns])
    return np.unique(rarest, return_inverse=True)[1]


def keep_on_both_sides(
    labels: csr_array, keys: NDArray[np.uint64], splits: NDArray[np.int8]
) -> NDArray[np.int8]:
    """Mends a drawn split, in which a label that is never an example's rarest had no stratum.

    Each label gets a training example, and then one in each other split if training can spare it.
    """
    splits, by_label = splits.copy(), labels.T.tocsr()
    counts = {split: labels[splits == split].sum(axis=0) for split in np.unique(splits).tolist()}
    drawn = np.bincount(splits)
    sizes = drawn.copy()

    def move(example: int, to: int, *, if_spare: bool) -> bool:
        equal = slice(keys.searchsorted(keys[example]), keys.searchsorted(keys[example], "right"))
        moved, origin, size = labels[equal].sum(axis=0), splits[example], equal.stop - equal.start
        if sizes[origin] == size or (if_spare and (moved >= counts[origin])[moved > 0].any()):
            return False
        counts[origin], counts[to] = counts[origin] - moved, counts[to] + moved
        sizes[origin], sizes[to] = sizes[origin] - size, sizes[to] + size
        splits[equal] = to
        return True

    rarest_first = np.argsort(labels.sum(axis=0), kind="stable")
    for to in counts:
        for label in (each for each in rarest_first if not counts[to][each]):
            if to and sizes[to] >= _MOST_GROWTH * drawn[to]:
                break
            holders = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
            givers = holders[splits[holders] == 0] if to else holders
            if not any(move(each, to, if_spare=True) for each in givers) and not to:
                any(move(each, to, if_spare=False) for each in givers)
    return splits


def _fill(sizes: NDArray[np.int64], room: int) -> list[int]:
    """The first groups that fit or, if none does, the smallest."""
    chosen = []
    for at, size in enumerate(sizes):
        if size <= room:
            chosen.append(at)
            if not (room := room - int(size)):
                break
    return chosen or [int(sizes.argmin())]


def _shares(totals: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """`count` divided in proportion, by largest remainder. Small strata are served first."""
    exact = totals * (count / totals.sum())
    most = np.maximum(totals - 1, 0)
    shares: NDArray[np.int64] = np.minimum(exact.astype(np.int64), most)
    if count >= np.count_nonzero(most):
        shares = np.maximum(shares, np.minimum(most, 1))
    order = np.argsort(shares - exact, kind="stable")
    order = order[shares[order] < most[order]]
    shares[order[: max(0, count - int(shares.sum()))]] += 1
    for _ in range(int(shares.sum()) - count):
        shares[np.argmax(np.where(shares > 1, shares - exact, -np.inf))] -= 1
    return shares
