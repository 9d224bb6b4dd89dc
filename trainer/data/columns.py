"""Looks up a table's columns, and says what each one holds."""

import re
from collections.abc import Iterable
from functools import cached_property

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Columns
from hubtune.tables import names
from hubtune.tables.table import Cell, Table, first_rows, is_blank
from hubtune.wording import listed, quoted

_NO_WORDS = re.compile(
    r"[\s.+-]*+\d[\d\s.,:/+TZ-]*+(AM|PM|UTC|GMT)?|[0-9a-f-]{16,}|true|false"
    r"|[\d ,./-]*+(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[ ,./-]+\d[\d ,:/-]*",
    re.IGNORECASE,
)


class Column:
    def __init__(self, table: Table, position: int) -> None:
        self.position = position
        self.name = table.columns[position]
        self.plain_name = names.plain_name(self.name)
        self._table = table

    @property
    def key(self) -> str | int:
        """What `columns` would call it."""
        usable = 0 < len(self.name) <= 200 and "\0" not in self.name
        return self.name if usable and self._table.columns.count(self.name) == 1 else self.position

    @cached_property
    def values(self) -> list[Cell]:
        """From the table's first rows, without the empty ones."""
        cells = (row[self.position] for row in self._table.sample)
        return [cell for cell in cells if not is_blank(cell)]

    @cached_property
    def distinct(self) -> int:
        return len({str(cell) if isinstance(cell, list | dict) else cell for cell in self.values})

    @property
    def is_numeric(self) -> bool:
        return all(map(names.is_number, self.values))

    @property
    def has_words(self) -> bool:
        """Not mostly numbers, dates or identifiers."""
        plain = (isinstance(cell, str) and _NO_WORDS.fullmatch(cell) for cell in self.values)
        return 2 * sum(map(bool, plain)) <= len(self.values)

    @property
    def is_index(self) -> bool:
        if self.plain_name in names.INDEX:
            return True
        whole = all(isinstance(cell, str) and cell.strip().isdecimal() for cell in self.values)
        return whole and self.distinct == len(self._table.sample) > 2

    def __str__(self) -> str:
        return quoted(self.name) if self.name else f"column {self.position}"


class ColumnFinder:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.every = [Column(table, position) for position in range(len(table.columns))]

    def given(self, key: str | int, role: str) -> Column:
        """The column that `columns.ROLE` names."""
        found = self.matching(key)
        if len(found) != 1:
            count = "several columns called" if found else "no column"
            shown = key if isinstance(key, int) else quoted(key)
            raise self.refusal(f"has {count} {shown}", role)
        return found[0]

    def matching(self, key: str | int) -> list[Column]:
        return [self.every[at] for at in names.positions_of(key, self.table.columns)]

    def unused(self, used: Iterable[Column | None]) -> dict[str, list[str]]:
        """For the report."""
        taken = {column.position for column in used if column}
        rest = [each.name or str(each) for each in self.every if each.position not in taken]
        return {self.table.file.name: [name[:200] for name in rest]} if rest else {}

    def refusal(self, problem: str, role: str) -> Refusal:
        columns = listed((self._described(column) for column in self.every), limit=30)
        return Refusal(
            ErrorCode.INVALID_COLUMNS,
            f"{self.table.file.name} {problem}. Its columns are: {columns}.",
            param=f"columns.{role}",
            hint=f"Set `columns.{role}` to a column's name, or to its position from 0.",
        )

    @staticmethod
    def _described(column: Column) -> str:
        first = column.values[0] if column.values else ""
        sample = "bytes" if isinstance(first, bytes) else quoted(first, 40)
        name = f" {quoted(column.name)}" if column.name else ""
        return f"{column.position}{name} (such as {sample})"


def named(columns: Iterable[Column], usual: tuple[str, ...]) -> list[Column]:
    """The columns with the first of the usual names or, failing that, with any of them."""
    found = [column for column in columns if column.plain_name in usual]
    return [column for column in found if column.plain_name == usual[0]] or found


def is_set(columns: Columns) -> bool:
    return bool(columns.model_dump(exclude_none=True))


def names_in(columns: Columns) -> frozenset[str]:
    keys = [
        key
        for value in columns.model_dump().values()
        for key in (value if isinstance(value, list) else [value])
    ]
    plain = (names.plain_name(key) for key in keys if isinstance(key, str))
    return frozenset(name for name in plain if name and not name.isdecimal())


def check_has_rows(table: Table) -> None:
    if not table.sample:
        raise table.file.refusal(
            _why_empty(table), "Give it a row for each example.", ErrorCode.TOO_FEW_EXAMPLES
        )


def _why_empty(table: Table) -> str:
    for row in first_rows(table.rows()):
        return f"has no usable rows; at {table.unit} {row.number}, {row.fault}"
    return "has no rows below its header"
