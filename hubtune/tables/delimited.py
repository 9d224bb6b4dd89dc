"""CSV with any of the usual separators."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import cast

from hubtune.tables.grid import TITLE_ROWS, grid_table, known_names_in
from hubtune.tables.table import MAX_ROW_CHARACTERS, SAMPLE_ROWS, Cell, Row, Rows, Table, TableFile

_SEPARATORS = "\t;,|"  # On a tie the earlier wins, being rarer in prose.
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_PATH_AND_LABEL = re.compile(
    r" *+(?P<path>[^\t,;|]{1,4096}?\.(?i:jpe?g|png|webp|bmp|gif|tiff?)) ++(?P<label>[^\s,;|]++)\s*"
)
_BAD_QUOTES = "its quotes do not pair up; double each quote inside a quoted text"
_ROWS_RECALLED = 1000

_Field = tuple[int, str]
"""A column's number, and a value in it."""

csv.field_size_limit(MAX_ROW_CHARACTERS)


def read_delimited(file: TableFile) -> Table:
    head = _first_lines(file)
    declared = SEPARATOR_LINE.fullmatch(head[0]) if head else None
    separator = declared[1] if declared else max(_SEPARATORS, key=lambda one: _fit(head, one, file))
    if not declared and _is_one_column(head, file):
        separator = "\x1f"
    elif head and all(_PATH_AND_LABEL.fullmatch(line) for line in head if line.strip()):
        return grid_table(replace(file, headerless=True), lambda: _listed_paths(file), "line")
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


def _is_one_column(head: list[str], file: TableFile) -> bool:
    """Then a comma is part of the text. A table to train on has at least two."""
    plain = [not any(each in line for each in _SEPARATORS) for line in head]
    if file.param or not any(plain):
        return False
    if file.headerless:
        return 2 * sum(plain) >= len(plain)
    named = (known_names_in(re.split(f"[{_SEPARATORS}]", line), file) for line in head[:TITLE_ROWS])
    with_names = [at for at, found in enumerate(named) if found]
    return with_names[:1] == [0] and all(plain[at] for at in with_names)


def _listed_paths(file: TableFile) -> Rows:
    with closing(file.lines()) as lines:
        for number, line in enumerate(lines, 1):
            if found := _PATH_AND_LABEL.fullmatch(line):
                yield Row(number, [found["path"], found["label"]])
            elif line.strip():
                yield Row(number, [], "it is not an image's path, a space and a label")


def _first_lines(file: TableFile) -> list[str]:
    """Enough to judge the separator by. They do not end inside a quoted text."""
    head: list[str] = []
    size = quotes = 0
    with closing(file.lines()) as lines:
        for line in lines:
            head.append(line)
            size, quotes = size + len(line), quotes + line.count('"')
            if size > 2**22 or (len(head) >= 500 and quotes % 2 == 0):
                break
    return head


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
        recent: deque[str] = deque(maxlen=_ROWS_RECALLED)
        doubted: tuple[int, Counter[_Field]] | None = None
        recurs = quotes_lines = False
        records = csv.reader(_noting(lines, taken), delimiter="\t", strict=True)
        for cells in islice(records, SAMPLE_ROWS if file.glancing else None):
            if len(taken) == 1:
                fields = taken[0].split("\t") if '"' in taken[0] else []
                if len(fields) == len(cells) and any(field.find('"') > 0 for field in fields):
                    return False
                recurs |= bool(doubted and doubted[1].keys() & enumerate(cells))
            elif not _are_whole_rows(taken, "\t", len(cells)):
                quotes_lines = True
            elif _share_a_value(taken, cells, "\t", recent):
                return False
            elif not doubted:
                doubted = records.line_num - len(taken) + 1, _enclosed(taken, cells, "\t")
            recent.append(taken[0])
            taken.clear()
        if recurs and not quotes_lines:
            return False
        if doubted and not file.glancing:
            raise file.refusal(
                f"has quotes from line {doubted[0]} on that may hold one text with tabs and line "
                "breaks, or be part of several rows",
                "Save it with commas, or as JSON Lines.",
            )
        return True
    return False


def _are_whole_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether two stray quotes have joined these lines into one record."""
    # A separator at the start of a line, or before white space, belongs to prose or code.
    between = re.compile(r"(?<!^)\t" if separator == "\t" else rf"{re.escape(separator)}(?=\S)")
    whole = [
        line.count(separator) == len(between.findall(line)) == width - 1
        for line in lines
        if line.strip()
    ]
    enough = 2 if separator == "\t" else 3  # One comma may well be a number's: 1,000.
    return width > 1 and whole[0] and whole[-1] and sum(whole) >= max(enough, len(whole) * 3 / 4)


def _fields(lines: Iterable[str], separator: str) -> Iterator[_Field]:
    for line in filter(str.strip, lines):
        fields = (_unquoted(each.strip()) for each in line.strip().split(separator))
        yield from ((column, field) for column, field in enumerate(fields) if field.strip('"'))


def _enclosed(lines: list[str], cells: list[str], separator: str) -> Counter[_Field]:
    """What a record's quotes hold, if its lines are read as rows."""
    return Counter(_fields(lines, separator)) - Counter(enumerate(map(str.strip, cells)))


def _share_a_value(
    lines: list[str], cells: list[str], separator: str, earlier: Iterable[str]
) -> bool:
    """Rows repeat their labels. The lines of one quoted text seldom repeat a field."""
    own = _enclosed(lines, cells, separator)
    others = chain(enumerate(cells), _fields(earlier, separator))
    return own.total() > len(own) or not own.keys().isdisjoint(others)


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
    recent: deque[str] = deque(maxlen=_ROWS_RECALLED)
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
                if (
                    len(taken) > 1
                    and _are_whole_rows(taken, separator, len(cells))
                    and _share_a_value(taken, cells, separator, recent)
                ):
                    raise csv.Error
                recent.append(taken[0])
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
