"""A table that questions are asked about. Every row keeps its place, since answers name cells."""

import csv
import json
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from itertools import chain, islice, zip_longest
from typing import Any

from hubtune.tables.cells import WrongShape
from hubtune.tables.delimited import SEPARATOR_LINE, read_delimited
from hubtune.tables.formats import format_of
from hubtune.tables.table import TableFile
from hubtune.wording import quoted

MAX_CELLS = 100_000
Grid = list[list[str]]
"""The header, then the rows, all equally wide."""


def grid_of(table: object) -> Grid:
    """From `header` and `rows`, a list for each column, a list of objects, or a list of rows."""
    match table:
        case {"header": list(header), "rows": list(rows)}:
            return _grid(header, rows)
        case {"columns": list(header), "data": list(rows)}:
            return _grid(header, rows)
        case dict() if all(isinstance(each, list) for each in table.values()):
            return _grid([*table], map(list, zip_longest(*table.values())))
        case [list(header), *rows]:
            return _grid(header, rows)
        case list() if all(isinstance(each, dict) for each in table):
            header = [*{name: None for row in table for name in row}]
            return _grid(header, ([*map(row.get, header)] for row in table))
    raise WrongShape('is not like {"header": [...], "rows": [[...]]}')


def read_grid(file: TableFile) -> Grid:
    if (form := format_of(file)).read is not read_delimited:
        table = form.read(file)
        with closing(table.rows()) as found:
            rows = [*islice(found, MAX_CELLS + 1)]
        if fault := next((row for row in rows if row.fault), None):
            raise WrongShape(f"cannot be read at {table.place(fault)}: {fault.fault}")
        cells = [row.cells for row in rows]
        return _grid(table.columns, cells) if table.has_header else grid_of(cells)
    with closing(file.lines()) as lines:
        head = [*islice(lines, 200)]
    declared = SEPARATOR_LINE.fullmatch("".join(head[:1]))
    separator = declared[1] if declared else max(",\t;|", key=lambda each: _evenness(head, each))
    with closing(file.lines()) as lines:
        records = csv.reader(islice(lines, bool(declared), None), delimiter=separator)
        # A line of separators is a row of empty cells, but a blank line is no row.
        filled = (row for row in records if row[1:] or "".join(row).strip())
        first = [*islice(filled, 20)]
        header = _header_among(first, file)
        return _grid(first[header] if first else [], chain(first[header + 1 :], filled))


def _header_among(rows: list[list[str]], file: TableFile) -> int:
    """The first row that is not empty, unless that may be a title."""
    fills = [sum(bool(cell.strip()) for cell in row) for row in rows]
    at = next((at for at, fill in enumerate(fills) if fill), 0)
    # An unnamed first column, as pandas writes its index, still leaves the others named.
    if fills[at + 1 :] and fills[at] == 1 and rows[at][0].strip() and max(fills) > 1:
        raise WrongShape(
            f"starts with {quoted(rows[at][0])} alone, which may be a title; "
            f"start {file.name} with a name for each column"
        )
    return at


def _evenness(lines: list[str], separator: str) -> tuple[int, int]:
    widths = Counter(map(len, csv.reader(lines, delimiter=separator)))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _grid(header: list[Any], rows: Iterable[Any]) -> Grid:
    grid = [[*map(_text, header)]]
    for row in rows:
        if not isinstance(row, list):
            raise WrongShape("has a row that is not a list of cells")
        cells = [*map(_text, row)]
        if any(cells[len(header) :]):
            raise WrongShape(f"has more cells in row {len(grid) - 1} than in its header")
        grid.append([*cells[: len(header)], *[""] * (len(header) - len(cells))])
        if len(grid) * max(len(header), 1) > MAX_CELLS:
            raise WrongShape(f"has more than {MAX_CELLS:,} cells")
    if not any(map(any, grid[1:])):
        raise WrongShape("has no cells below its header")
    width = max(at for row in grid for at, cell in enumerate(row, 1) if cell)
    return [row[:width] for row in grid]


def _text(cell: object) -> str:
    if isinstance(cell, list | dict | bytes):
        raise WrongShape("has a cell that is not a text or a number")
    return cell.strip() if isinstance(cell, str) else "" if cell is None else json.dumps(cell)
