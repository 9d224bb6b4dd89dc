"""Excel workbooks."""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from functools import partial
from typing import Any
from zipfile import BadZipFile, ZipFile

from hubtune.errors import ErrorCode
from hubtune.tables.grid import TITLE_ROWS, grid_table, known_names_in
from hubtune.tables.table import Cell, Row, Rows, Table, TableFile, first_rows, is_blank
from hubtune.wording import listed, quoted

_MAX_UNPACKED_BYTES = 4 * 2**30
_ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")
_DAMAGE = (
    BadZipFile,
    KeyError,
    IndexError,
    ValueError,
    TypeError,
    SyntaxError,
    OSError,
    zlib.error,
)

# openpyxl warns of styles and extensions that it would lose in saving. Nothing is saved.
warnings.filterwarnings("ignore", module="openpyxl")


def read_workbook(file: TableFile) -> Table:
    with _workbook(file) as book:
        samples = {
            sheet.title: sample
            for sheet in book.worksheets
            if sheet.sheet_state == "visible" and (sample := first_rows(_rows(sheet)))
        }
    if not samples:
        raise file.refusal("has no rows", "Check that it is the right file.")

    def promise(title: str) -> tuple[int, int]:
        names = max(len(known_names_in(row.cells, file)) for row in samples[title][:TITLE_ROWS])
        return min(names, 2), len(samples[title])

    title = max(samples, key=promise)
    table = grid_table(file, partial(_sheet_rows, file, title), "row")
    if others := [quoted(other) for other in samples if other != title]:
        table.warnings.append(f"{file.name}: read the sheet {quoted(title)}, not {listed(others)}.")
    return table


@contextmanager
def _workbook(file: TableFile) -> Iterator[Any]:
    openpyxl = file.library("openpyxl")
    try:
        with file.binary() as content:
            with ZipFile(content) as archive:
                if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED_BYTES:
                    raise file.refusal(
                        "unpacks to more than 4 GiB", "Save it as CSV.", ErrorCode.LIMIT_EXCEEDED
                    )
            with closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as book:
                yield book
    except _DAMAGE as error:
        raise file.refusal(
            "is damaged, or is not an .xlsx workbook", "Save it as .xlsx or as CSV."
        ) from error


def _sheet_rows(file: TableFile, title: str) -> Rows:
    with _workbook(file) as book:
        yield from _rows(book[title])


def _rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells: list[Cell] = [_shown(cell) for cell in row]
        while cells and is_blank(cells[-1]):
            cells.pop()
        if cells:
            yield Row(number, cells)


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and float(value).is_integer():
        pattern = cell.number_format
        return str(int(value)).zfill(len(pattern) if set(pattern) == {"0"} else 0)
    return str(value)
