"""CSV with any of the usual separators."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import cast

from .grid import TITLE_ROWS, grid_table, known_names_in
from .table import MAX_ROW_CHARACTERS, Cell, Row, Rows, Table, TableFile

_SEPARATORS = "\t;,|"  # On a tie the earlier wins, being rarer in prose.
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_BAD_QUOTES = "its quotes do not pair up; double each quote inside a quoted text"

csv.field_size_limit(MAX_ROW_CHARACTERS)


def read_delimited(file: TableFile) -> Table:
    head: list[str] = []
    size = 0
    with closing(file.lines()) as lines:
        for line in islice(lines, 500):
            head.append(line)
            if (size := size + len(line)) > 2**23:
                break
    declared = _DECLARATION.fullmatch(head[0]) if head else None
    separator = declared[1] if declared else max(_SEPARATORS, key=lambda one: _fit(head, one, file))
    quotes = separator != "\t" or _quotes_its_fields(file)
    spaced = _is_spaced(head, separator)

    def grid() -> Rows:
        with closing(file.lines()) as lines:
            rows = _records(lines, separator, spaced, file) if quotes else _plain_records(lines)
            for row in rows:
                if declared and row.number == 1:
                    continue
                if row.fault or "".join(cast(list[str], row.cells)).strip():
                    yield row

    return grid_table(file, grid, "line")


def _fit(head: list[str], separator: str, file: TableFile) -> float:
    """The share of rows that have the same width, plus a bonus for a header of usual names."""
    rows = [row for row in _records(head, separator, True, file) if row.fault or any(row.cells)]
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return 0
    named = any(len(row.cells) > 1 and known_names_in(row.cells, file) for row in rows[:TITLE_ROWS])
    return max(widths.values()) / len(rows) + named / 2


def _is_spaced(head: list[str], separator: str) -> bool:
    """Whether each separator has a space after it, as when a file is typed by hand."""
    unquoted = re.sub(r'"[^"]*"', '"', "".join(head))
    following = set(re.findall(f"{re.escape(separator)}(.)", unquoted)) - {'"'}
    return separator != "\t" and following == {" "}


def _quotes_its_fields(file: TableFile) -> bool:
    """Many tab-separated files quote nothing, and then a quote is part of the text."""
    with closing(file.lines()) as lines, suppress(csv.Error):
        taken: list[str] = []
        width = 0
        for cells in csv.reader(_noting(lines, taken), delimiter="\t", strict=True):
            if len(taken) > 1:
                if width > 1 and all(
                    line.count("\t") == width - 1 for line in taken if line.strip()
                ):
                    return False  # Two stray quotes have joined whole rows.
            else:
                width = max(width, len(cells))
                fields = taken[0].split("\t") if '"' in taken[0] else []
                if len(fields) == len(cells) and any(field.find('"') > 0 for field in fields):
                    return False
            taken.clear()
        return True
    return False


def _noting(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _plain_records(lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        yield Row(number, [*line.rstrip("\n").split("\t")])


def _records(lines: Iterable[str], separator: str, spaced: bool, file: TableFile) -> Iterator[Row]:
    """A stray quote costs its own line: the lines that it swallowed are read again."""
    fresh = iter(lines)
    again: deque[str] = deque()
    taken: list[str] = []
    number, reread = 1, 0

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(fresh, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=separator, skipinitialspace=spaced, strict=True
            ):
                yield Row(number, cast(list[Cell], cells))
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            fields = taken[0].rstrip("\n").split(separator)
            if all(field.count('"') % 2 == 0 for field in fields):
                yield Row(
                    number, [_unquoted(field.lstrip() if spaced else field) for field in fields]
                )
            else:
                yield Row(number, [], _BAD_QUOTES)
            reread += len(taken) - 1
            if reread > 10_000_000:
                raise file.refusal(
                    f"has too many quotes that never close, one at line {number}",
                    "Write it with a CSV library, or save it as JSON Lines.",
                ) from None
            again.extendleft(reversed(taken[1:]))
            number += 1
            taken.clear()


def _unquoted(field: str) -> str:
    whole = re.fullmatch(r'"((?:[^"]|"")*+)"\s*', field)
    return whole[1].replace('""', '"') if whole else field
