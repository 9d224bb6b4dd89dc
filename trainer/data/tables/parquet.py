"""Parquet, with Hugging Face's image cells and class names."""

import glob
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from .table import Cell, Row, Rows, Table, TableFile

_FILE = "read_parquet($path, hive_partitioning = false)"


def read_parquet(file: TableFile) -> Table:
    path = {"path": glob.escape(str(file.path))}
    with _database(file) as database:
        described = database.execute(f"DESCRIBE FROM {_FILE}", path).fetchall()
        notes = database.execute("SELECT key, value FROM parquet_kv_metadata($path)", path)
        class_names = _class_names(dict(notes.fetchall()).get(b"huggingface", b"{}"))
    columns = [column[0] for column in described]
    # Casting in the query spells numbers and times without Python's types in between.
    selected = ", ".join(
        f"#{at}" if kind.endswith(("BLOB", "]", ")")) else f"#{at}::VARCHAR"
        for at, (_, kind, *_) in enumerate(described, 1)
    )
    renamed = {at: class_names[name] for at, name in enumerate(columns) if name in class_names}

    def rows() -> Rows:
        with _database(file) as database:
            result = database.execute(f"SELECT {selected} FROM {_FILE}", path)
            number = 0
            while batch := result.fetchmany(64):
                for values in batch:
                    number += 1
                    cells = [_cell(value) for value in values]
                    for at, names in renamed.items():
                        cells[at] = names.get(str(cells[at]), cells[at])
                    if any(cells):
                        yield Row(number, cells)

    return Table(file, columns, rows, "row")


@contextmanager
def _database(file: TableFile) -> Iterator[duckdb.DuckDBPyConnection]:
    settings: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
    try:
        with duckdb.connect(config=settings) as database:
            # The bar would go to standard output, and the cache would keep the whole file.
            database.execute("SET enable_progress_bar = false")
            database.execute("SET enable_external_file_cache = false")
            yield database
    except duckdb.Error as error:
        why = str(error).splitlines()[0].replace(str(file.path), file.name)
        raise file.refusal(f"cannot be read as Parquet ({why})", "Export it again.") from error


def _class_names(note: bytes) -> dict[str, dict[str, str]]:
    """Hugging Face stores a class as its number, with -1 for none, and the names in a note."""
    try:
        return {
            column: {"-1": ""} | {str(at): str(name) for at, name in enumerate(feature["names"])}
            for column, feature in json.loads(note)["info"]["features"].items()
            if "names" in feature
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def _cell(value: Any) -> Cell:
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, str | bytes | list):
        return value
    return "" if value is None else str(value)
