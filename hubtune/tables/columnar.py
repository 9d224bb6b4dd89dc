"""Parquet and Arrow, with Hugging Face's image cells and class names."""

import glob
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hubtune.tables.table import ABSENT, Cell, Row, Rows, Table, TableFile, Unquoted

_Opener = Callable[[Any], tuple[Any, dict[bytes, bytes]]]
"""From a DuckDB connection to the file as a relation, and the notes that are stored with it."""


def read_parquet(file: TableFile) -> Table:
    def open_in(database: Any) -> tuple[Any, dict[bytes, bytes]]:
        path = glob.escape(str(file.path.absolute()))
        notes = database.execute("SELECT key, value FROM parquet_kv_metadata(?)", [path]).fetchall()
        return database.read_parquet(path, hive_partitioning=False), dict(notes)

    return _table(file, "Parquet", open_in)


def read_arrow(file: TableFile) -> Table:
    def open_in(database: Any) -> tuple[Any, dict[bytes, bytes]]:
        arrow = file.library("pyarrow")
        content = arrow.memory_map(str(file.path))
        if content.read_at(6, 0) == b"ARROW1":  # A stream inside, after this mark and its padding.
            content.seek(8)
        batches = arrow.ipc.open_stream(content)
        return database.from_arrow(batches), batches.schema.metadata or {}

    return _table(file, "Arrow", open_in)


def _table(file: TableFile, kind: str, open_in: _Opener) -> Table:
    @contextmanager
    def opened() -> Iterator[tuple[Any, dict[bytes, bytes]]]:
        duckdb = file.library("duckdb")
        settings = {"threads": 1, "autoinstall_known_extensions": False}
        try:
            with duckdb.connect(config=settings) as database:
                # The bar would go to standard output, and the cache would keep the whole file.
                database.execute("SET enable_progress_bar = false")
                database.execute("SET enable_external_file_cache = false")
                relation, notes = open_in(database)
                relation.create_view("rows")
                yield database, notes
        except (duckdb.Error, OSError, ValueError) as error:
            why = str(error).splitlines()[0].replace(str(file.path), file.name)
            raise file.refusal(f"cannot be read as {kind} ({why})", "Export it again.") from error

    with opened() as (database, notes):
        relation = database.view("rows")
        described = enumerate(zip(relation.columns, relation.types, strict=True), 1)
        fields = [
            each for at, (name, type_) in described for each in _fields(name, f"#{at}", type_)
        ]
    columns, selected = [name for name, _ in fields], ", ".join(query for _, query in fields)
    class_names = _class_names(notes.get(b"huggingface", b"{}"))
    renamed = {at: class_names[name] for at, name in enumerate(columns) if name in class_names}

    def rows() -> Rows:
        with opened() as (database, _):
            result, number = database.execute(f"SELECT {selected} FROM rows"), 0
            while batch := result.fetchmany(64):
                for values in batch:
                    number += 1
                    cells = [*map(_cell, values)]
                    for at, names in renamed.items():
                        cells[at] = _named(cells[at], names)
                    if any(cells):
                        yield Row(number, cells)

    return Table(file, columns, rows, "row")


def _fields(name: str, query: str, type_: Any) -> Iterator[tuple[str, str]]:
    """A struct gives a column for each field, as a nested JSON object does."""
    if type_.id == "struct" and not {key for key, _ in type_.children} <= {"bytes", "path"}:
        for at, (key, inner) in enumerate(type_.children, 1):
            yield from _fields(f"{name}.{key}", f"struct_extract_at({query}, {at})", inner)
    elif type_.id in ("struct", "blob", "list", "array", "map"):
        yield name, query
    else:  # Casting in the query spells numbers and times without Python's types in between.
        yield name, f"{query}::VARCHAR"


def _class_names(note: bytes) -> dict[str, dict[str, str]]:
    """Hugging Face stores a class as its number, with -1 for none, and the names in a note."""
    try:
        return {
            column: {"-1": ""} | {str(at): str(name) for at, name in enumerate(names)}
            for column, feature in json.loads(note)["info"]["features"].items()
            if isinstance(feature, dict) and (names := feature.get("feature", feature).get("names"))
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def _named(cell: Cell, names: dict[str, str]) -> Cell:
    if isinstance(cell, list):
        return [_named(each, names) for each in cell]
    return names.get(cell, cell) if isinstance(cell, str) else cell


def _cell(value: Any) -> Cell:
    if isinstance(value, dict) and value.keys() <= {"bytes", "path"}:
        value = value.get("bytes") or value.get("path")
    return _nested(value)


def _nested(value: Any) -> Cell:
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, list | tuple):
        return [*map(_nested, value)]
    if isinstance(value, dict):
        return {str(key): _nested(each) for key, each in value.items()}
    if isinstance(value, int | float):
        return Unquoted(str(value).lower())
    return ABSENT if value is None else str(value)
