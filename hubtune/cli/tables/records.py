"""Tables whose records name their own columns: JSON and Parquet."""

import glob
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from hubtune.cli.tables.table import (
    Choices,
    Row,
    Table,
    damaged,
    find_columns,
    library,
    no_columns,
    suffix_of,
)
from hubtune.cli.tables.text import text_lines
from hubtune.errors import ErrorCode, Refusal

Values = Iterator[tuple[str, Any]]
"""Each record, after the words for its place in the file."""

_DECODE = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode


def json_table(path: Path, choices: Choices, encoding: str) -> Table:
    return _table(path, choices, partial(_json_values, path, encoding))


def parquet_table(path: Path, choices: Choices, _: str) -> Table:
    return _table(path, choices, partial(_parquet_values, path))


def _table(path: Path, choices: Choices, values: Callable[[], Values]) -> Table:
    def records() -> Iterator[dict[str, str] | str]:
        return (
            _flat(value) if isinstance(value, dict | list) else f"{place} is not a JSON object."
            for place, value in values()
        )

    names = [*{name: None for each in records() if isinstance(each, dict) for name in each}]
    wanted = next(filter(None, (find_columns(keys, names) for keys in choices)), None)
    if not wanted:
        raise no_columns(path, choices[0], names)

    def rows() -> Iterator[Row]:
        for record in records():
            if isinstance(record, str):
                yield Row([""] * len(names), record)
            else:
                yield Row([record.get(name, "") for name in names])

    return Table(names, wanted, rows)


def _json_values(path: Path, encoding: str) -> Values:
    """JSON Lines are streamed. One JSON value is read whole."""

    def value_of(text: str) -> Any:
        try:
            return _DECODE(text)
        except (ValueError, RecursionError):
            return None

    start = [*islice(filter(str.strip, text_lines(path, encoding)), 2)]
    first = value_of(start[0]) if start else None
    if suffix_of(path) == ".json":
        by_line = len(start) == 2 and first is not None
    else:  # A list of records is often saved under the other name.
        by_line = not re.match(r"\s*\[\s*\{", "".join(start))
    if by_line:
        for number, line in enumerate(text_lines(path, encoding), 1):
            if line.strip():
                yield f"Line {number}", value_of(line)
        return
    try:
        whole = _DECODE("".join(text_lines(path, encoding)))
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


def _parquet_values(path: Path) -> Values:
    duckdb = library("duckdb", path)
    query = "FROM read_parquet(?, hive_partitioning = false)"
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")  # It would go to standard output.
            file = [glob.escape(str(path.absolute()))]
            kinds = [column[1] for column in database.execute(f"DESCRIBE {query}", file).fetchall()]
            if any("BLOB" in kind for kind in kinds):
                raise Refusal(
                    ErrorCode.INVALID_DATASET,
                    f"{path} holds files' bytes, which predict does not read from a table.",
                    hint="Give the images as a folder, or a table of their paths.",
                )
            # Python's own type for a time with a zone would need a further library.
            result = database.execute(f"SELECT to_json(each) FROM ({query}) AS each", file)
            while batch := result.fetchmany(1024):
                yield from (("A row", _DECODE(row)) for (row,) in batch)
    except duckdb.Error as error:
        raise damaged(path, "Parquet") from error


def _flat(record: dict[str, Any] | list[Any], prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for name, value in record.items() if isinstance(record, dict) else enumerate(record):
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        else:
            parts = value if isinstance(value, list) else [value]
            cells[f"{prefix}{name}"] = " ".join(str(part) for part in parts if part is not None)
    return cells
