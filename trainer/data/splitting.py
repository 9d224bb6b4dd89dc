"""Seeded, stratified splits that keep equal examples on one side."""

import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
SPLIT_WORDS: dict[str, SplitName] = {
    "train": "train",
    "training": "train",
    "trn": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "devel": "validation",
    "development": "validation",
    "eval": "validation",
    "evaluation": "validation",
    "holdout": "test",
    "heldout": "test",
    "tst": "test",
    "test": "test",
    "testing": "test",
}


def split_named(name: str) -> SplitName | None:
    """Such as `Train`, `bank_val.csv`, `test1`, `trainingSet` or `held-out`."""
    name = re.sub("(?i)(h[eo]ld)[ _-]?out", lambda found: f"{found[1]}out", name)
    words = (each.lower() for each in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    words = (each if each in SPLIT_WORDS else each.removesuffix("set") for each in words)
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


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
