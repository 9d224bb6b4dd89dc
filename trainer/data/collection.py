"""Gathers any task's examples on disk, splits them and writes them out.

Memory holds a few numbers for each example, never the examples themselves.
"""

import re
import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubtune.errors import ErrorCode, Refusal
from hubtune.reports import DataReport, Problem
from hubtune.spec import JobSpec
from hubtune.wording import counted, quoted

from .examples import Split, SplitWriter
from .splitting import SPLITS, SplitName, default_validation_count, hold_out

MAX_PROBLEMS = 100
_LEFT_OUT = -1
STAND_IN = re.compile(
    r"-1(\.0)?|[?_-]|n/?a|nan|none|null|unk(nown)?|hidden|(unlabell?ed|test|images?)([ _-]?\w+)?",
    re.I,
)
_BATCH_BYTES = 32 * 2**20


class Example(NamedTuple):
    origin: str
    values: Mapping[str, bytes]
    """Examples are equal when the fields that start with `input` are."""
    label: str = ""
    """Splits are stratified by it."""
    split: SplitName | None = None
    """Where the example itself says, rather than its file."""
    group: bytes | None = None
    """A split that is drawn keeps a group together. Give every example one, or none."""


class Skipped(NamedTuple):
    origin: str
    reason: str
    split: SplitName | None = None
    unlabelled: bool = False


Item = Example | Skipped


class Ticker:
    """Passes progress on about once a second."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self.report = report
        self._due = 0.0

    def tick(self, doing: str, count: int | None = None) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + 1
            self.report(doing if count is None else f"{doing}: {count:,} so far")


class Collection:
    """Use as a context manager while adding; then `arrange`."""

    def __init__(self, spool: Path, fields: Sequence[str], spec: JobSpec, ticker: Ticker) -> None:
        self.labels: dict[str, int] = {}
        self.spellings: dict[str, str] = {}
        """Each label's class, where that is not the label itself."""
        self.problems: list[Problem] = []
        self.skipped = 0
        self._spool, self._spec, self._ticker = spool, spec, ticker
        self._fields = [*fields, "origin"]
        self._compared = [name for name in fields if name.startswith("input")]
        self._salt = (
            spec.hyperparameters.seed if spec.split_seed is None else spec.split_seed
        ).to_bytes(8)
        self._writer = SplitWriter(spool, self._fields)
        self._keys, self._groups = bytearray(), bytearray()
        self._splits = array("b")
        self._largest = 1
        self._seen = 0

    def __enter__(self) -> "Collection":
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.__exit__()
        del self._writer

    def add(self, item: Item, split: SplitName) -> None:
        self._seen += 1
        self._ticker.tick("Reading examples", self._seen)
        if isinstance(item, Skipped):
            self.skipped += 1
            self.note(item)
            return
        content = b"\xff".join([item.values[name] for name in self._compared])
        self._largest = max(self._largest, len(content))
        self._keys += blake2b(content, digest_size=8, salt=self._salt).digest()
        if item.group is not None:
            self._groups += blake2b(item.group, digest_size=8, salt=self._salt).digest()
        self._splits.append(SPLITS.index(split))
        label = self.labels.setdefault(item.label, len(self.labels))
        self._writer.add({**item.values, "origin": item.origin.encode()}, label)

    def note(self, problem: Skipped) -> None:
        """Lists it in the report without counting it, as for a part of an example."""
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Problem(item=problem.origin, reason=problem.reason))

    def label_counts(self) -> dict[str, int]:
        kept = self._label_numbers[np.frombuffer(self._splits, np.int8) != _LEFT_OUT]
        counts = np.bincount(kept, minlength=len(self.labels)).tolist()
        return {label: count for label, count in zip(self.labels, counts, strict=True) if count}

    def leave_out_unlabelled_test(self, warnings: list[str]) -> bool:
        """Contests ship a test set in which one stand-in takes the place of every label."""
        splits = np.frombuffer(self._splits, np.int8)
        in_test = splits == SPLITS.index("test")
        if (
            self._spec.test_dataset is not None
            or len(own := np.unique(self._label_numbers[in_test])) != 1
        ):
            return False
        label = [*self.labels][own[0]]
        if not STAND_IN.fullmatch(label.strip()):
            return False
        alike = [n for each, n in self.labels.items() if each.casefold() == label.casefold()]
        if np.isin(self._label_numbers[~in_test], alike).any():
            return False
        splits[in_test] = _LEFT_OUT
        count = counted(int(in_test.sum()), "example")
        warnings.append(f"Not read, having no labels but {quoted(label)}: the test set, {count}.")
        return True

    @property
    def _label_numbers(self) -> NDArray[np.int32]:
        return np.asarray(np.load(self._spool / "labels.npy", mmap_mode="r"))

    def note_leaks(self, examples: "Arranged", leaks: list["Leaks"]) -> Iterator[str]:
        """They count as skipped, but not towards `max_skipped_share`."""
        for split, copies, originals in leaks:
            self.skipped += len(copies)
            for copy, original in zip(copies[:MAX_PROBLEMS], originals, strict=False):
                reason = f"it equals {examples.origin(original)}, of the {split} set"
                self.note(Skipped(examples.origin(copy), reason))
            yield (
                f"Kept out of training: {counted(len(copies), 'example')} that the {split} set "
                f"also has. {examples.origin(copies[0])} equals {examples.origin(originals[0])}."
            )

    def report(self, examples: "Arranged", warnings: Sequence[str]) -> DataReport:
        return DataReport(
            train=len(examples.members("train")),
            validation=len(examples.members("validation")),
            test=len(examples.members("test")),
            skipped=self.skipped,
            problems=self.problems,
            warnings=list(warnings[:MAX_PROBLEMS]),
        )

    def check_skipped(self, more_hint: str = "") -> None:
        skipped = self.skipped
        if skipped and (
            skipped == self._seen or skipped / self._seen > self._spec.max_skipped_share
        ):
            first = "; ".join(f"{one.item}: {one.reason}" for one in self.problems[:3])
            raise Refusal(
                ErrorCode.TOO_MANY_SKIPPED,
                f"{skipped:,} of {counted(self._seen, 'example')} cannot be used. First, {first}.",
                param="max_skipped_share",
                hint="Mend them, or raise `max_skipped_share` (now "
                f"{self._spec.max_skipped_share:g}) to train on the rest.{more_hint}",
            )

    def arrange(self, classes: Sequence[str]) -> "Arranged":
        """Numbers the labels as in `classes`, and sorts the examples by their seeded hashes."""
        spool = Split(self._spool)
        numbers = {name: number for number, name in enumerate(classes)}
        of_labels = [
            numbers.get(self.spellings.get(name, name), len(classes)) for name in self.labels
        ]
        labels = np.array(of_labels if classes else [0], np.int32)[spool.labels]
        keys = np.frombuffer(self._keys, "<u8")
        order = np.lexsort((labels, keys))
        splits = np.frombuffer(self._splits, np.int8)[order]
        groups = np.frombuffer(self._groups, "<u8")[order] if self._groups else None
        batch = min(4096, max(1, _BATCH_BYTES // self._largest))
        return Arranged(
            spool, self._fields, batch, order, keys[order], labels[order], splits, groups
        )


class Leaks(NamedTuple):
    split: SplitName
    copies: NDArray[np.int64]
    """Training examples, each equal to its entry in `originals`."""
    originals: NDArray[np.int64]


class Arranged(NamedTuple):
    """The arrays have an entry for each example, and equal examples are neighbours."""

    spool: Split
    fields: list[str]
    batch: int
    rows: NDArray[np.int64]
    keys: NDArray[np.uint64]
    labels: NDArray[np.int32]
    splits: NDArray[np.int8]
    groups: NDArray[np.uint64] | None

    def members(self, split: SplitName) -> NDArray[np.int64]:
        return np.flatnonzero(self.splits == SPLITS.index(split))

    @property
    def is_one_group(self) -> bool:
        """Of the training examples. A split that is drawn must then part it."""
        return self.groups is not None and not np.ptp(self.groups[self.members("train")])

    def origin(self, example: int) -> str:
        return self.spool.read("origin", [self.rows[example]])[0].decode()

    def leave_out_leaks(self) -> list[Leaks]:
        """Takes out of training what a held-out set has too, which would flatter its scores."""
        leaks = []
        for split in SPLITS[1:]:
            if not len(held := self.members(split)):
                continue
            train = self.members("train")
            at = np.searchsorted(self.keys[held], self.keys[train]).clip(max=len(held) - 1)
            if (equal := self.keys[held[at]] == self.keys[train]).all():
                raise Refusal(
                    ErrorCode.TOO_FEW_EXAMPLES,
                    f"Every training example is also in the {split} set.",
                    param=f"{split}_dataset",
                    hint=f"Set `{split}_dataset` to other examples, or to a share such as 0.1.",
                )
            if equal.any():
                self.splits[train[equal]] = _LEFT_OUT
                leaks.append(Leaks(split, train[equal], held[at[equal]]))
        return leaks

    def make_splits(self, spec: JobSpec) -> None:
        """Moves training examples to the splits that the data does not bring."""
        total = len(self.members("train"))
        if isinstance(spec.test_dataset, float):
            self._move("test", max(1, round(total * spec.test_dataset)))
        if isinstance(spec.validation_dataset, float):
            self._move("validation", max(1, round(total * spec.validation_dataset)))
        elif not len(self.members("validation")):
            count = default_validation_count(len(self.members("train")))
            self._move("validation", count, for_rare=True)

    def _move(self, split: SplitName, count: int, *, for_rare: bool = False) -> None:
        pool = self.members("train")
        if self.groups is not None:
            pool = pool[np.argsort(self.groups[pool], kind="stable")]
        keys = self.keys if self.groups is None else self.groups
        held = hold_out(keys[pool], self.labels[pool], count, for_rare=for_rare)
        if not held.any():
            raise Refusal(
                ErrorCode.TOO_FEW_EXAMPLES,
                f"With {counted(len(pool), 'training example')}, none can be spared for the "
                f"{split} set: each class must keep one, and equal examples stay together.",
                param=f"{split}_dataset",
                hint=f"Add different examples to each class, or set `{split}_dataset` to a URI.",
            )
        self.splits[pool[held]] = SPLITS.index(split)

    def write(self, folder: Path, ticker: Ticker) -> None:
        written = 0
        for split in SPLITS:
            members = self.members(split)
            if not len(members):
                continue
            with SplitWriter(folder / split, self.fields) as writer:
                for start in range(0, len(members), self.batch):
                    batch = members[start : start + self.batch]
                    writer.copy(self.spool, self.rows[batch].tolist(), self.labels[batch].tolist())
                    written += len(batch)
                    ticker.tick("Writing examples", written)
