"""Refusals and warnings about the examples as a whole."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from hubtune.errors import ErrorCode, Refusal
from hubtune.tables.names import is_number
from hubtune.wording import counted, listed, quoted

from .collection import Arranged
from .job_data import Piece
from .splitting import SPLITS

ClassCounts = Mapping[str, Mapping[str, int]]
_HEAVY_IMBALANCE = 10
_MAX_LABEL_CHARACTERS = 1_000


def is_name(label: str) -> bool:
    return len(label) <= _MAX_LABEL_CHARACTERS and "\0" not in label


def in_order(labels: Iterable[str]) -> list[str]:
    """Sorted. Whole numbers go by value, so that the label 10 is output 10."""
    classes = sorted(labels)
    if all(name.removeprefix("-").isdecimal() for name in classes):
        classes.sort(key=int)
    return classes


def class_counts(examples: Arranged, classes: Sequence[str]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for split in SPLITS:
        if len(labels := examples.labels[examples.members(split)]):
            numbers = np.bincount(labels, minlength=len(classes)).tolist()
            counts[split] = dict(zip(classes, numbers, strict=True))
    return counts


def check_splits(examples: Arranged, pieces: Sequence[Piece]) -> None:
    for piece in pieces:
        if not len(examples.members(piece.split)):
            raise piece.source.refusal(
                ErrorCode.TOO_FEW_EXAMPLES,
                f"{piece.source.name(piece.path)} has no usable {piece.split} example.",
                f"Add some, or set `{piece.source.param}` to other data.",
            )


def check_classes(examples: Arranged, classes: Sequence[str], where: str) -> None:
    trained = np.bincount(examples.labels[examples.members("train")], minlength=len(classes))
    if np.count_nonzero(trained) < 2:
        only = quoted(classes[int(trained.argmax())])
        raise Refusal(
            ErrorCode.TOO_FEW_CLASSES,
            f"The training examples in {where} have only one class, {only}.",
            param="dataset",
            hint="A classifier needs two or more: a subfolder for each, or a label column "
            "(`columns.label`) with different values.",
        )
    if len(
        unknown := np.flatnonzero(
            (np.append(trained, 1)[examples.labels] == 0) & (examples.splits > 0)
        )
    ):
        split = SPLITS[examples.splits[unknown[0]]]
        missing = [name for name, count in zip(classes, trained, strict=True) if not count]
        known = {_folded(name): name for name, count in zip(classes, trained, strict=True) if count}
        near = [quoted(known[_folded(name)]) for name in missing if _folded(name) in known]
        raise Refusal(
            ErrorCode.INVALID_LABELS,
            f"No training example has the label {listed(map(quoted, missing))}, which the "
            f"{split} set uses, as in {examples.origin(unknown[0])}.",
            param=f"{split}_dataset",
            hint=f"Spell it as the training data does: {listed(near)}."
            if near
            else f"Add training examples of it, or take it out of the {split} set.",
        )
    if emptied := [quoted(name) for name, count in zip(classes, trained, strict=True) if not count]:
        raise Refusal(
            ErrorCode.INVALID_LABELS,
            f"Every training example of {listed(emptied)} is also in the validation or test set.",
            param="dataset",
            hint="Add other training examples of it.",
        )


def class_warnings(counts: ClassCounts) -> Iterator[str]:
    train = counts["train"]
    large, small = max(train, key=train.__getitem__), min(train, key=train.__getitem__)
    if train[large] >= _HEAVY_IMBALANCE * train[small]:
        yield (
            f"The classes are heavily imbalanced: {quoted(large)} has {train[large]:,} training "
            f"examples and {quoted(small)} has {train[small]:,}. Judge the model by "
            "balanced_accuracy or macro_f1."
        )
    yield from label_warnings(counts)


def label_warnings(counts: ClassCounts) -> Iterator[str]:
    spellings: dict[str, list[str]] = {}
    for name in counts["train"]:
        spellings.setdefault(_folded(name), []).append(quoted(name))
    if alike := [" and ".join(names[:5]) for names in spellings.values() if len(names) > 1]:
        yield (
            "Some labels differ only by inner spaces, punctuation or the like, and are trained "
            f"as different classes: {listed(alike)}."
        )
    for split in ("validation", "test"):
        if absent := [quoted(name) for name, count in counts.get(split, {}).items() if not count]:
            yield f"Not scored, having no example in the {split} set: {listed(absent)}."


def clash_warnings(examples: Arranged) -> Iterator[str]:
    keys, labels, used = examples.keys, examples.labels, examples.splits >= 0
    clashes = np.flatnonzero(
        (keys[1:] == keys[:-1]) & (labels[1:] != labels[:-1]) & used[1:] & used[:-1]
    )
    if len(clashes):
        cases = counted(len(np.unique(keys[clashes])), "case")
        yield (
            f"Equal examples have different labels in {cases}, such as "
            f"{examples.origin(clashes[0])} and {examples.origin(clashes[0] + 1)}."
        )


def _folded(label: str) -> str:
    if is_number(label):
        return str(float(label.replace(",", ".")))
    return re.sub(
        r"[\s_\u200b-\u200f\ufeff]|\.$", "", unicodedata.normalize("NFKC", label).casefold()
    )
