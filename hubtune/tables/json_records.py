"""JSON Lines, and JSON as a list of records or as the object that pandas and others write."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

from hubtune.errors import ErrorCode, Refusal
from hubtune.tables.grid import grid_table
from hubtune.tables.names import plain_name
from hubtune.tables.table import (
    MAX_ROW_CHARACTERS,
    NULL,
    SAMPLE_ROWS,
    Cell,
    Row,
    Rows,
    Table,
    TableFile,
    Unquoted,
)
from hubtune.wording import listed, quoted

_REMARK = r"(?:#|//|```).*"  # A comment line, or the fence around a pasted block.
_BETWEEN = re.compile(rf"(?:[\s,]+|{_REMARK})*+")
_START = re.compile(rf'(?:\s+|{_REMARK})*+(\{{\s*["}}]|\[\s*([\[{{"]|\]\s*$))')
_PIECE = 2**16
_DEEPEST = 20
_MAX_COLUMNS = 10_000
# Numbers stay as written: 1.50 and 1.5 are two labels, as they are in a CSV file.
_DECODER = json.JSONDecoder(
    parse_int=Unquoted, parse_float=Unquoted, parse_constant=lambda _: None, strict=False
)

Values = Generator[tuple[int, Any], None, None]


def is_json(file: TableFile) -> bool:
    with closing(file.pieces(_PIECE)) as pieces:
        return _START.match("".join(islice(pieces, 20))) is not None


def read_json(file: TableFile) -> Table:
    if _has_a_value_per_line(file):
        return _table(file, lambda: _line_values(file), "line")
    with closing(_document_values(file)) as values:
        first = [value for _, value in islice(values, 2)]
    is_one_record = not file.param and file.path.suffix.lower() in (".jsonl", ".ndjson")
    if (
        len(first) == 1
        and isinstance(first[0], dict)
        and not is_one_record
        and (records := _inside(first[0], file))
    ):
        return _table(file, lambda: (pair for pair in enumerate(records, 1)), "record")
    return _table(file, lambda: _document_values(file), "record")


def _has_a_value_per_line(file: TableFile) -> bool:
    with closing(file.pieces(MAX_ROW_CHARACTERS // 8)) as pieces:
        lines = list(islice((piece for piece in pieces if not _BETWEEN.fullmatch(piece)), 10))
    # The lines of an indented document are no values, or have spaces before them.
    whole = [line[0] in "{[" and isinstance(_parsed(line), dict | list) for line in lines]
    return len(lines) > 1 and (whole[0] or sum(whole) > 1)


def _parsed(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except (json.JSONDecodeError, RecursionError) as error:
        return error


def _line_values(file: TableFile) -> Values:
    with closing(file.lines()) as lines:
        for number, line in enumerate(lines, 1):
            if not _BETWEEN.fullmatch(line):
                yield number, _parsed(line.strip("\ufeff, \t\n"))


def _document_values(file: TableFile) -> Values:
    """Streams the items of a top-level list, or else the top-level values."""
    with closing(file.pieces(_PIECE)) as pieces:
        text, at, line, number = "", 0, 1, 0
        in_list: bool | None = None

        def read_more() -> bool:
            nonlocal text, at, line
            line += text.count("\n", 0, at)
            if len(text) - at > MAX_ROW_CHARACTERS:
                raise file.too_long(line)
            # Doubling keeps the retries on one long value linear.
            parts, wanted = [text[at:]], max(_PIECE, len(text) - at)
            while wanted > 0 and (piece := next(pieces, "")):
                parts.append(piece)
                wanted -= len(piece)
            text, at = "".join(parts), 0
            return len(parts) > 1

        while True:
            at = gap.end() if (gap := _BETWEEN.match(text, at)) else at
            if at == len(text):
                if read_more():
                    continue
                if in_list:
                    raise _invalid(file, line, "the list never ends")
                return
            if in_list is None and (in_list := text[at] == "["):
                at += 1
            elif in_list and text[at] == "]":
                in_list, at = None, at + 1
            else:
                try:
                    value, at = _DECODER.raw_decode(text, at)
                except RecursionError:
                    raise _invalid(file, line, "it is nested too deeply") from None
                except json.JSONDecodeError as error:
                    where = line + error.lineno - 1
                    cut_short = error.msg.startswith("Unterminated") or len(text) - error.pos < 20
                    if not (cut_short and read_more()):
                        raise _invalid(file, where, error.msg) from None
                else:
                    number += 1
                    yield number, value


def _invalid(file: TableFile, line: int, why: str) -> Refusal:
    return file.refusal(f"is not valid JSON at line {line}: {why}", "Mend it, or export it again.")


def _inside(document: dict[str, Any], file: TableFile) -> list[Any] | None:
    """The records that one JSON object holds, unless it is a record itself."""
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    if len(lists) > 1:
        raise file.refusal(
            f"holds several lists of records: {listed(map(quoted, lists))}",
            "Save each as a file of its own, such as train.json and test.json, in one folder.",
        )
    if lists:
        return next(iter(lists.values()))
    if all(isinstance(value, list) for value in values) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if not all(key.isdecimal() for key in values[0]):
            return values
        keys = dict.fromkeys(chain.from_iterable(values))
        return [{name: column.get(key) for name, column in document.items()} for key in keys]
    return None


def _table(file: TableFile, values: Callable[[], Values], unit: str) -> Table:
    with closing(values()) as first:
        sample = [value for _, value in islice(first, 20)]
    kinds = [*map(type, sample)]
    if any(map(_is_bare_chat, sample)):
        return _table(file, lambda: _named_chats(values()), unit)
    if kinds.count(list) > kinds.count(dict):
        return grid_table(
            file, lambda: _rows(values(), list, lambda row: [*map(as_cell, row)]), unit
        )
    names: dict[str, bool] = {}  # Whether each has had a value.
    late = []
    for number, record in islice(values(), SAMPLE_ROWS if file.glancing else None):
        file.tick()
        if not isinstance(record, dict) or (
            all(map(names.get, record)) and dict not in map(type, record.values())
        ):
            continue
        flat = dict(_flattened(record, file.objects))
        if number > SAMPLE_ROWS and any(cell and not names.get(key) for key, cell in flat.items()):
            late.append(record)
        names |= {key: names.get(key) or bool(cell) for key, cell in flat.items()}
        if len(names) > _MAX_COLUMNS:
            problem = f"has more than {_MAX_COLUMNS:,} different keys, by {unit} {number}"
            raise file.refusal(problem, "Keep only those to train on.", ErrorCode.LIMIT_EXCEEDED)
    if not names:
        raise file.refusal("has no records", 'Each should be like {"text": …, "label": …}.')

    def cells(record: dict[str, Any]) -> list[Cell]:
        is_plain = all([isinstance(each, str) and each.isascii() for each in record.values()])  # noqa: C419
        flat = record if is_plain else dict(_flattened(record, file.objects))
        return [flat.get(name, "") for name in names]

    columns, late_rows = [*map(_mended, names)], [*map(cells, late)]
    return Table(file, columns, lambda: _rows(values(), dict, cells), unit, late_rows=late_rows)


def _is_bare_chat(value: object) -> bool:
    turns = value if isinstance(value, list) else []
    return {isinstance(each, dict) and ("role" in each or "from" in each) for each in turns} == {
        True
    }


def _named_chats(values: Values) -> Values:
    with closing(values):
        for number, value in values:
            yield number, {"messages": value} if isinstance(value, list) else value


def _rows(values: Values, kind: type, cells: Callable[[Any], list[Cell]]) -> Rows:
    with closing(values):
        for number, value in values:
            if isinstance(value, kind):
                if value:
                    yield Row(number, cells(value))
            elif isinstance(value, json.JSONDecodeError):
                yield Row(number, [], f"it is not valid JSON: {value.msg} (column {value.colno})")
            else:
                yield Row(number, [], "it is not a record like the others")


def _flattened(
    record: dict[str, Any], whole: frozenset[str], prefix: str = ""
) -> Iterator[tuple[str, Cell]]:
    for key, value in record.items():
        if (
            isinstance(value, dict)
            and prefix.count(".") < 10
            and plain_name(prefix + key) not in whole
        ):
            yield from _flattened(value, whole, f"{prefix}{key}.")
        else:
            yield prefix + key, as_cell(value)


def as_cell(value: object, depth: int = 0) -> Cell:
    if isinstance(value, str):
        return value if value.isascii() else _mended(value)
    if isinstance(value, list) and depth < _DEEPEST:
        return [as_cell(each, depth + 1) for each in value]
    if isinstance(value, dict) and depth < _DEEPEST:
        return {_mended(key): as_cell(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | dict):
        return {"…": ""}  # No role takes it, and walking it could exhaust the stack.
    return Unquoted(str(value).lower()) if isinstance(value, bool) else NULL


def _mended(text: str) -> str:
    """JSON can spell half an emoji, as in a post that was cut short; UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
