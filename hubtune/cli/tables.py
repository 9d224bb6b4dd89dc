"""Tables to predict on, read with the standard library alone.

Unlike in training, the wanted columns are known, and they show the header and the separator.
"""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hubtune.errors import ErrorCode, Refusal

Key = str | int

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
OTHER_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".tab", *JSON_SUFFIXES, *OTHER_SUFFIXES)
MAX_CELL_CHARACTERS = 16 * 2**20
HEAD_ROWS = 30

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=.', re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")

csv.field_size_limit(max(MAX_CELL_CHARACTERS, csv.field_size_limit()))


class Row(NamedTuple):
    cells: list[str]
    fault: str | None = None


@dataclass
class Table:
    names: list[str]
    wanted: list[int]
    """The positions of the wanted columns."""
    rows: Callable[[], Iterator[Row]]
    """Streams the rows that are not empty, each as wide as `names`."""


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_table(path: Path, choices: Sequence[Sequence[Key]], encoding: str) -> Table:
    """`choices` are lists of columns. The first whose columns are all there is the wanted one."""
    if suffix_of(path) in OTHER_SUFFIXES:
        raise Refusal(
            ErrorCode.INVALID_DATASET,
            f"{path} is not read here: predict takes CSV, TSV, JSON Lines and JSON.",
            hint='Save it as one of those (in Excel, "CSV UTF-8").',
        )
    read = _json_table if suffix_of(path) in JSON_SUFFIXES else _delimited_table
    return read(path, choices, encoding)


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    """Any line end reads as \\n."""
    try:
        with (
            gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw,
            io.TextIOWrapper(raw, encoding, errors="surrogateescape") as text,
        ):
            for number, line in enumerate(text, 1):
                if _UNDECODED.search(line):
                    raise _not_text(path, f"{encoding} text at line {number}")
                yield line.removeprefix("\ufeff") if number == 1 else line
    except LookupError:
        raise Refusal(
            ErrorCode.INVALID_ENCODING, f"There is no text encoding {encoding!r}."
        ) from None
    except UnicodeError:
        raise _not_text(path, f"{encoding} text") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal(ErrorCode.INVALID_DATASET, f"{path} is damaged: {error}.") from error


def _not_text(path: Path, what: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_ENCODING,
        f"{path} is not {what}.",
        hint="Save it as UTF-8, or give --encoding, such as cp1252 or utf-16.",
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_") or name


def _find(keys: Sequence[Key], names: Sequence[str]) -> list[int] | None:
    plain = [_plain(name) for name in names]
    found = []
    for key in keys:
        if isinstance(key, int):
            found.append(key if key < len(names) else -1)
        elif key in names:
            found.append(names.index(key))
        else:
            found.append(plain.index(_plain(key)) if _plain(key) in plain else -1)
    return None if -1 in found else found


def _no_columns(path: Path, keys: Sequence[Key], start: Sequence[str]) -> Refusal:
    shown = ", ".join(repr(cell[:40]) for cell in start[:20])
    return Refusal(
        ErrorCode.INVALID_COLUMNS,
        f"{path} needs the column{'s' * (len(keys) > 1)} {', '.join(map(repr, keys))}, but "
        + (f"starts with {shown}." if start else "is empty."),
        hint="Name the right one with --column. With no header, give its position from 0.",
    )


def _delimited_table(path: Path, choices: Sequence[Sequence[Key]], encoding: str) -> Table:
    def records(separator: str) -> Iterator[tuple[int, Row]]:
        return _records(text_lines(path, encoding), separator)

    heads = {separator: [*islice(records(separator), HEAD_ROWS)] for separator in _SEPARATORS}
    by_fit = sorted(heads, key=lambda separator: _fit(heads[separator]), reverse=True)
    for keys in choices:
        if header := _header(keys, {separator: heads[separator] for separator in by_fit}):
            break
    else:
        start = [row.cells for _, row in heads[by_fit[0]]]
        raise _no_columns(path, choices[0], max(start[:5], key=len, default=[]))
    separator, header_line, names, wanted = header
    width = len(names)

    def rows() -> Iterator[Row]:
        for line, (cells, fault) in records(separator):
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

    return Table(names, wanted, rows)


def _header(
    keys: Sequence[Key], heads: dict[str, list[tuple[int, Row]]]
) -> tuple[str, int, list[str], list[int]] | None:
    """The separator, the header's line, its names and the wanted positions."""
    if all(isinstance(key, int) for key in keys):  # Positions stand for a table with no header.
        separator, head = next(iter(heads.items()))
        width = _usual_width(head)[0]
        names = [f"column {position}" for position in range(width)]
        wanted = _find(keys, names)
        return (separator, 0, names, wanted) if wanted else None
    found = [
        (separator, line, names, wanted)
        for separator, head in heads.items()
        for line, row in head
        if (wanted := _find(keys, names := [cell.strip() for cell in row.cells]))
    ]
    if not found:
        return None
    # A title above the header may hold a wanted name too, but fills fewer cells.
    separator, line, names, wanted = min(found, key=lambda one: (-sum(map(bool, one[2])), one[1]))
    body = [row.cells for number, row in heads[separator] if number > line]
    while not names[-1] and not any(cells[len(names) - 1 :][:1] > [""] for cells in body):
        names.pop()
    firsts = [cells[0] for cells in body if len(cells) == len(names) + 1 and cells[0].isdecimal()]
    if body and len(set(firsts)) == len(body):  # R leaves the row names out of the header.
        names, wanted = ["", *names], [position + 1 for position in wanted]
    return separator, line, names, wanted


def _usual_width(head: list[tuple[int, Row]]) -> tuple[int, int]:
    widths = Counter(len(row.cells) for _, row in head if not row.fault)
    return max(widths.items(), key=lambda each: (each[1], each[0]), default=(0, 0))


def _fit(head: list[tuple[int, Row]]) -> int:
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


def _json_table(path: Path, choices: Sequence[Sequence[Key]], encoding: str) -> Table:
    def records() -> Iterator[dict[str, str] | str]:
        return (
            _flat(value) if isinstance(value, dict | list) else f"{place} is not a JSON object."
            for place, value in _json_values(path, encoding)
        )

    names = [*{name: None for each in records() if isinstance(each, dict) for name in each}]
    wanted = next(filter(None, (_find(keys, names) for keys in choices)), None)
    if not wanted:
        raise _no_columns(path, choices[0], names)

    def rows() -> Iterator[Row]:
        for record in records():
            if isinstance(record, str):
                yield Row([""] * len(names), record)
            else:
                yield Row([record.get(name, "") for name in names])

    return Table(names, wanted, rows)


def _json_values(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    """JSON Lines are streamed. One JSON value is read whole."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode

    def value_of(text: str) -> Any:
        try:
            return decode(text)
        except (ValueError, RecursionError):
            return None

    start = [*islice(filter(str.strip, text_lines(path, encoding)), 2)]
    if suffix_of(path) != ".json" or (len(start) == 2 and value_of(start[0]) is not None):
        for number, line in enumerate(text_lines(path, encoding), 1):
            if line.strip():
                yield f"Line {number}", value_of(line)
        return
    try:
        whole = decode("".join(text_lines(path, encoding)))
    except (ValueError, RecursionError) as error:
        raise Refusal(ErrorCode.INVALID_DATASET, f"{path} is not JSON: {error}.") from error
    if isinstance(whole, dict):
        lists = [each for each in whole.values() if isinstance(each, list)]
        whole = lists[0] if len(lists) == 1 else None
    if not isinstance(whole, list):
        raise Refusal(
            ErrorCode.INVALID_DATASET,
            f"{path} is not a list of records.",
            hint='Save one object for each row; in pandas, with orient="records".',
        )
    yield from ((f"Record {number}", value) for number, value in enumerate(whole, 1))


def _flat(record: dict[str, Any] | list[Any], prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for name, value in record.items() if isinstance(record, dict) else enumerate(record):
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        else:
            parts = value if isinstance(value, list) else [value]
            cells[f"{prefix}{name}"] = " ".join(str(part) for part in parts if part is not None)
    return cells
