"""A column that says which split each row belongs to."""

from collections import Counter
from collections.abc import Collection, Iterator

from hubtune.errors import ErrorCode, Refusal
from hubtune.tables.table import Cell, Row
from hubtune.wording import listed, quoted

from .collection import Skipped
from .columns import Column, ColumnFinder
from .splitting import SPLITS, SplitName, split_named

_SURE = ("split", "splits", "split_name", "data_split", "dataset_split", "splitset_label")
_POSSIBLE = (
    "set",
    "subset",
    "partition",
    "usage",
    "fold",
    "phase",
    "stage",
    "dataset",
    "data_type",
)
_NUMBERED = (*_SURE, "partition")
_FLAGS: dict[str, tuple[SplitName, SplitName]] = {
    **dict.fromkeys(("is_train", "is_training", "is_training_image"), ("test", "train")),
    **dict.fromkeys(("is_val", "is_validation"), ("train", "validation")),
    "is_valid": ("train", "validation"),
    "is_test": ("train", "test"),
}
"""What false says, and what true says."""
_TRUTHS = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
_SHORT: dict[str, SplitName] = {"tr": "train", "va": "validation", "te": "test", "ts": "test"}


def split_column(finder: ColumnFinder, taken: Collection[Column | None] = ()) -> Column | None:
    free = [column for column in finder.every if column not in taken]
    sure = [column for column in free if column.plain_name in _SURE]
    return next(iter(sure or filter(_tells_splits, free)), None)


def _tells_splits(column: Column) -> bool:
    if column.plain_name not in (*_POSSIBLE, *_FLAGS):
        return False
    words = [_word(cell) for cell in column.values]
    if column.plain_name in _FLAGS:
        # Where most are true, `is_valid` more likely says that a row is sound.
        mostly_true = 2 * sum(_TRUTHS.get(word, 0) for word in words) > len(words)
        is_doubtful = column.plain_name == "is_valid" and mostly_true
        return bool(words) and set(words) <= _TRUTHS.keys() and not is_doubtful
    if column.plain_name in _NUMBERED and words and all(map(str.isdecimal, words)):
        return True
    known = sum(split_named(str(cell)) is not None for cell in column.values)
    return 2 * known > len(words)


def _word(cell: Cell) -> str:
    return str(cell).strip().lower().removesuffix(".0")


class Placer:
    """Reads a table's rows with their splits, and refuses a value that it cannot place."""

    def __init__(self, finder: ColumnFinder, column: Column | None, warnings: list[str]) -> None:
        self._table, self._column, self._warnings = finder.table, column, warnings
        self._known: dict[str, SplitName | None] = {"": None}

    def rows(self) -> Iterator[Skipped | tuple[str, list[Cell], SplitName | None]]:
        table, column = self._table, self._column
        for row in table.rows():
            if row.fault:
                yield Skipped(table.place(row), row.fault)
            else:
                yield table.place(row), row.cells, self._split_of(row, column) if column else None

    def _split_of(self, row: Row, column: Column) -> SplitName | None:
        if (word := _word(cell := row.cells[column.position])) not in self._known:
            if column.plain_name in _FLAGS and word in _TRUTHS:
                self._known[word] = _FLAGS[column.plain_name][_TRUTHS[word]]
            elif word.isdecimal():
                self._known |= self._numbering(column)
            elif split := _SHORT.get(word) or split_named(str(cell)):
                self._known[word] = split
            else:
                raise self._refusal(f"{quoted(cell)}, at {self._table.unit} {row.number}")
        return self._known[word]

    def _numbering(self, column: Column) -> dict[str, SplitName]:
        """0, 1, 2 or 1, 2, 3. Most rows must be for training, or the numbers may be folds."""
        words = (_word(row.cells[column.position]) for row in self._table.rows() if not row.fault)
        counts = Counter(filter(None, words))
        numbers, [(largest, most)] = sorted(counts), counts.most_common(1)
        usual = "".join(numbers) in ("01", "12", "012", "123") and len(numbers[0]) == 1
        if not usual or most <= 0.55 * counts.total() or (numbers[2:] and largest != numbers[0]):
            raise self._refusal(f"the values {listed(numbers)}")
        others = [number for number in numbers if number != largest]
        named = dict(zip([largest, *others], SPLITS if others[1:] else SPLITS[::2], strict=True))
        said = ", ".join(f"{number} is {split}" for number, split in named.items())
        self._warnings.append(f"In {column} of {self._table.file.name}, {said}.")
        return named

    def _refusal(self, what: str) -> Refusal:
        return self._table.file.refusal(
            f"has a split that cannot be placed: {self._column} holds {what}",
            "Write train, validation or test there. If the column is about something else, "
            "give it another name.",
            ErrorCode.INVALID_COLUMNS,
        )
