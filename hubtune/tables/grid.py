"""Finds the header in rows of cells that may have a title above it, or no header at all."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import starmap, takewhile

from hubtune.tables.names import is_number, plain_name
from hubtune.tables.table import Cell, Row, Rows, Table, TableFile, first_rows, is_blank
from hubtune.wording import listed, quoted

TITLE_ROWS = 30
_TITLE_HEIGHT = 6  # Lower down, rows whose labels are all different would pass for a title.
_LONGEST_NAME = 200
_MISSING = ("", "na", "n_a", "nan", "none", "null")
_YEAR = re.compile(r"(19|20)\d\d")


def known_names_in(cells: Sequence[Cell], file: TableFile) -> list[int]:
    return [
        at
        for at, cell in enumerate(cells)
        if isinstance(cell, str)
        and len(cell) <= _LONGEST_NAME
        and plain_name(cell) in file.known_names
    ]


def grid_table(file: TableFile, grid: Callable[[], Rows], unit: str) -> Table:
    """`grid` streams the rows that are not empty, whatever their widths."""
    sample = [row for row in first_rows(grid()) if not row.fault]
    if not sample:
        raise file.refusal("has no rows that can be read", "Check that it is the right file.")
    warnings = []
    at = _header_by_name(sample, file)
    sure = at is not None and not _is_like_data(sample[at], sample, file)
    if at is None and not file.headerless:
        at = _header_by_shape(sample, file, unit)
    if at is not None and not sure:
        names = listed(quoted(cell) for cell in sample[at].cells)
        warnings.append(f"{file.name} {unit} {sample[at].number} was read as the header: {names}.")
    header = [] if at is None else sample[at].cells
    start = 0 if at is None else sample[at].number
    body = sample if at is None else sample[at + 1 :]
    columns = _columns(header, body)
    width = len(columns)
    # Separators at the ends of lines are padding only where the file has them throughout.
    padded_width = max(width, len(header), _usual([len(row.cells) for row in body]))

    def rows() -> Rows:
        with closing(grid()) as every:
            for row in every:
                cells = row.cells
                if row.number <= start:
                    continue
                if row.fault:
                    yield row
                elif cells == header and width > 1:
                    yield Row(row.number, [], "it repeats the header")
                elif len(cells) == width:
                    yield row
                elif len(cells) > padded_width or _reach(cells) > width:
                    fault = f"it has {len(cells)} fields where the table has {width}"
                    fault += "; quote a text that holds the separator"
                    yield Row(
                        row.number,
                        [*cells[: width - 1], " ".join(map(str, cells[width - 1 :]))],
                        fault,
                    )
                else:
                    yield Row(row.number, [*cells[:width], *[""] * (width - len(cells))])

    return Table(file, columns, rows, unit, warnings)


def _columns(header: list[Cell], body: list[Row]) -> list[str]:
    names = [str(cell).strip() for cell in header[: _reach(header)]]
    reach = _usual([_reach(row.cells) for row in body])
    if not names:
        return [""] * reach
    firsts = [row.cells[0] for row in body]
    if reach == len(header) + 1 and all(map(is_number, firsts)) and len(set(firsts)) == len(body):
        return ["", *names]  # R leaves the row names out of the header.
    return names + [""] * (min(reach, len(header)) - len(names))


def _header_by_name(sample: list[Row], file: TableFile) -> int | None:
    best, most = None, 0
    below_full_row = False
    usual_fill = _usual([_fill(row.cells) for row in sample])
    for at, row in enumerate(sample[:TITLE_ROWS]):
        after_index = is_blank(row.cells[0]) and _fill(row.cells) == len(row.cells) - 1
        if _fill(row.cells) < min(2, usual_fill) and not after_index:
            continue
        # In a file with no header, "question" may be a label. Then other rows have it too.
        named = known_names_in(row.cells, file)
        count = sum(not (file.param and _recurs(row, column, sample)) for column in named)
        if count > max(most, below_full_row):
            best, most = at, count
        below_full_row |= _fill(row.cells) >= usual_fill
    return best


def _header_by_shape(sample: list[Row], file: TableFile, unit: str) -> int | None:
    """The first full row below any title is the header, unless it looks like those below it."""
    enough = min(2, _usual([_fill(row.cells) for row in sample]))
    # A sheet's rows end at their last value, so only a line can have too many fields.
    most = _usual([len(row.cells) for row in sample]) if unit == "line" else math.inf
    full = [
        at
        for at, row in enumerate(sample[:TITLE_ROWS])
        if _fill(row.cells) >= enough and _reach(row.cells) <= most
    ]
    if not full:
        return None
    filled = [cell for cell in sample[full[0]].cells if not is_blank(cell)]
    if filled == [str(number) for number in range(len(filled))]:
        return full[0]  # pandas numbers the columns that have no names.
    # A title may fill several cells too. Then an empty row parts it from the header.
    above_data = takewhile(lambda at: not _has_a_label(sample[at], sample, file), full)
    parted = [at for at in above_data if at < _TITLE_HEIGHT and _starts_a_block(at, sample)]
    at = (parted or full)[0]
    return None if _is_like_data(sample[at], sample, file) else at


def _starts_a_block(at: int, sample: list[Row]) -> bool:
    """An empty row is above it, and none below."""
    if not 0 < at < len(sample) - 1:
        return False
    above, row, below = sample[at - 1 : at + 2]
    breaks = sum(cell.count("\n") for cell in above.cells if isinstance(cell, str))
    return above.number + breaks + 1 < row.number == below.number - 1


def _has_a_label(row: Row, sample: list[Row], file: TableFile) -> bool:
    return any(
        isinstance(cell, str)
        and not is_blank(cell)
        and (cell in file.known_labels or _recurs(row, column, sample))
        for column, cell in enumerate(row.cells)
    )


def _is_like_data(row: Row, sample: list[Row], file: TableFile) -> bool:
    if _has_a_label(row, sample, file) or any(
        not isinstance(cell, str) or len(cell) > _LONGEST_NAME for cell in row.cells
    ):
        return True
    below = [other.cells for other in sample if other.number > row.number]

    def stands_out(at: int, cell: Cell) -> bool:
        """A word above numbers, or a year above what are not years."""
        others = [each[at] for each in below if len(each) > at and not is_blank(each[at])]
        if plain_name(str(cell)) in _MISSING or len(others) < 3:
            return False
        if _YEAR.fullmatch(str(cell)):
            return not any(len(str(each)) == len(cell) and is_number(each) for each in others)
        return not is_number(cell) and all(map(is_number, others))

    return any(map(is_number, row.cells)) and not any(starmap(stands_out, enumerate(row.cells)))


def _recurs(row: Row, column: int, sample: list[Row]) -> bool:
    cell = [row.cells[column]]
    return any(
        other.cells[column : column + 1] == cell
        and other.cells != row.cells
        and other.number > row.number
        for other in sample
    )


def _fill(cells: Sequence[Cell]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _reach(cells: Sequence[Cell]) -> int:
    """The width without empty cells at the end."""
    return next((at for at in range(len(cells), 0, -1) if not is_blank(cells[at - 1])), 0)


def _usual(numbers: list[int]) -> int:
    """The most common number. Ones come last, because titles and notes fill one cell."""
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number > 1, -number), default=0)
