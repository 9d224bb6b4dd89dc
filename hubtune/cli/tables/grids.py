"""Tables as rows of cells, whose header has to be found: delimited text and workbooks."""

import csv
import re
import warnings
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

from hubtune.cli.tables.table import (
    Choices,
    Key,
    Row,
    Table,
    damaged,
    find_columns,
    library,
    no_columns,
)
from hubtune.cli.tables.text import text_lines

MAX_CELL_CHARACTERS = 16 * 2**20
HEAD_ROWS = 30

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=.', re.IGNORECASE)

csv.field_size_limit(max(MAX_CELL_CHARACTERS, csv.field_size_limit()))

Head = list[tuple[int, Row]]


class Reading(NamedTuple):
    """One way to read a file: with one separator, or as one of its sheets."""

    records: Callable[[], Iterator[tuple[int, Row]]]
    separator: str = " "


def delimited_table(path: Path, choices: Choices, encoding: str) -> Table:
    def records(separator: str) -> Iterator[tuple[int, Row]]:
        return _records(text_lines(path, encoding), separator)

    return _table(path, choices, [Reading(partial(records, each), each) for each in _SEPARATORS])


def workbook_table(path: Path, choices: Choices, _: str) -> Table:
    def records(title: str) -> Iterator[tuple[int, Row]]:
        with _workbook(path) as book:
            book[title].reset_dimensions()  # Some programs write a wrong size.
            for number, values in enumerate(book[title].values, 1):
                cells = ["" if value is None else str(value) for value in values]
                if "".join(cells).strip():
                    yield number, Row(cells)

    with _workbook(path) as book:
        titles = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    table = _table(path, choices, [Reading(partial(records, title)) for title in titles])
    if len(titles) > 1:
        table.warning = f"Only one sheet of {path} is read. {table.warning or ''}".strip()
    return table


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    openpyxl = library("openpyxl", path)
    # It warns of styles that it would lose in saving. Nothing is saved.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        with (
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            yield book
    except (BadZipFile, LookupError, ValueError, TypeError, SyntaxError, zlib.error) as error:
        raise damaged(path, "an .xlsx workbook") from error


def _table(path: Path, choices: Choices, readings: Sequence[Reading]) -> Table:
    found = {reading: [*islice(reading.records(), HEAD_ROWS)] for reading in readings}
    heads = dict(sorted(found.items(), key=lambda each: _fit(each[1]), reverse=True))
    for keys in choices:
        if header := _header(keys, heads):
            break
    else:
        start = [row.cells for _, row in next(iter(heads.values()), [])]
        raise no_columns(path, choices[0], max(start[:5], key=len, default=[]))
    reading, header_line, names, wanted = header
    separator, width = reading.separator, len(names)

    def rows() -> Iterator[Row]:
        for line, (cells, fault) in reading.records():
            if line <= header_line:
                continue
            while len(cells) > width and not cells[-1].strip():
                cells.pop()
            if width == 1:  # With no column to part, a separator is part of the text.
                cells = [separator.join(cells)]
            elif len(cells) > width:
                fault = f"has {len(cells)} fields where the table has {width}"
                cells[width - 1 :] = [separator.join(cells[width - 1 :])]
            yield Row(cells + [""] * (width - len(cells)), fault and f"Line {line} {fault}.")

    above = sum(line < header_line for line, _ in heads[reading])
    warning = f"Line {header_line} of {path} is its header. What is above it is not scored."
    return Table(names, wanted, rows, warning if above else None)


def _header(
    keys: Sequence[Key], heads: dict[Reading, Head]
) -> tuple[Reading, int, list[str], list[int]] | None:
    """The right reading, the header's line, its names and the wanted positions."""
    if all(isinstance(key, int) for key in keys):  # Positions stand for a table with no header.
        reading, head = next(iter(heads.items()))
        width = _usual_width(head)[0]
        names = [f"column {position}" for position in range(width)]
        wanted = find_columns(keys, names)
        return (reading, 0, names, wanted) if wanted else None
    found = [
        (reading, line, names, wanted)
        for reading, head in heads.items()
        for line, row in head
        if (wanted := find_columns(keys, names := [cell.strip() for cell in row.cells]))
    ]
    if not found:
        return None
    # A title above the header may hold a wanted name too, but fills fewer cells.
    reading, line, names, wanted = min(found, key=lambda one: (-sum(map(bool, one[2])), one[1]))
    body = [row.cells for number, row in heads[reading] if number > line]
    while not names[-1] and not any(cells[len(names) - 1 :][:1] > [""] for cells in body):
        names.pop()
    return reading, line, names, wanted


def _usual_width(head: Head) -> tuple[int, int]:
    widths = Counter(len(row.cells) for _, row in head if not row.fault)
    return max(widths.items(), key=lambda each: (each[1], each[0]), default=(0, 0))


def _fit(head: Head) -> int:
    width, rows = _usual_width(head)
    return rows if width > 1 else 0


def _records(lines: Iterator[str], separator: str) -> Iterator[tuple[int, Row]]:
    """The rows that are not empty, by their first line. A stray quote costs only its own line."""
    unread: deque[str] = deque()
    record: list[str] = []

    def source() -> Iterator[str]:
        while line := (unread.popleft() if unread else next(lines, "")):
            record.append(line)
            yield line

    number = 1
    while True:
        record.clear()
        fault = None
        try:
            reader = csv.reader(source(), delimiter=separator, strict=True)
            cells = next(reader)
            if any(cell.startswith(' "') for cell in cells):  # Typed with a space after each comma.
                cells = next(csv.reader(record, delimiter=separator, skipinitialspace=True))
        except StopIteration:
            return
        except csv.Error:
            unread.extendleft(reversed(record[1:]))
            del record[1:]
            cells = record[0].rstrip("\n").split(separator)
            if separator != "\t" and record[0].count('"') % 2:  # Tabs often go with no quoting.
                fault = "has a quote that never closes"
        if "".join(cells).strip() and not (number == 1 and _DECLARATION.match(record[0])):
            yield number, Row(cells, fault)
        number += len(record)
