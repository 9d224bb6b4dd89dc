"""Which reader a table's name calls for."""

from collections.abc import Callable
from pathlib import Path

from hubtune.cli.tables.grids import delimited_table, workbook_table
from hubtune.cli.tables.records import json_table, parquet_table
from hubtune.cli.tables.table import SAVE_AS_CSV, Choices, Table, suffix_of
from hubtune.errors import ErrorCode, Refusal


def _unread(path: Path, *_: object) -> Table:
    raise Refusal(
        ErrorCode.INVALID_DATASET,
        f"{path} is in a format that is not read.",
        hint=f"{SAVE_AS_CSV}.",
    )


READERS: dict[str, Callable[[Path, Choices, str], Table]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), delimited_table),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), json_table),
    **dict.fromkeys((".xlsx", ".xlsm"), workbook_table),
    **dict.fromkeys((".parquet", ".pq"), parquet_table),
    **dict.fromkeys((".xls", ".ods"), _unread),
}


def open_table(path: Path, choices: Choices, encoding: str) -> Table:
    return READERS[suffix_of(path)](path, choices, encoding)
