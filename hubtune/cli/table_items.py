"""A table to predict on. Unlike in training, the wanted columns are known, and show the header."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hubtune.errors import ErrorCode, Refusal
from hubtune.sdk.instances import Instance
from hubtune.tables.formats import open_table
from hubtune.tables.names import plain_name, positions_of
from hubtune.tables.table import Cell, Table, TableFile
from hubtune.wording import listed, quoted

Key = str | int


class Item(NamedTuple):
    cells: list[str]
    """What shows which item a result is for."""
    instance: Instance | Refusal


@dataclass
class Items:
    names: list[str]
    each: Callable[[], Iterator[Item]]
    shown: Sequence[int] = (0,)
    """The cells that a terminal has room for."""


def shown(cell: Cell) -> str:
    if isinstance(cell, bytes):
        return f"{len(cell):,} bytes"
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=shown)


def opened(path: Path, keys: Sequence[Key], encoding: str) -> Table:
    names = frozenset(plain_name(key) for key in keys if isinstance(key, str))
    file = TableFile(
        path, str(path), encoding, headerless=not names, known_names=names, objects=names
    )
    return open_table(file)


def open_with(
    path: Path, choices: Sequence[Sequence[Key]], encoding: str
) -> tuple[Table, list[int]]:
    """The table, and the positions of the first of `choices` whose columns are all in it."""
    tables = []
    for keys in choices:
        tables.append(table := opened(path, keys, encoding))
        found = [positions_of(key, table.columns) for key in keys]
        if all(found):
            return table, [positions[0] for positions in found]
    raise lacking(tables[0], choices[0])


def lacking(table: Table, keys: Sequence[Key]) -> Refusal:
    start = table.columns if table.has_header else next(iter(table.sample), [])
    return Refusal(
        ErrorCode.INVALID_COLUMNS,
        f"{table.file.name} needs the column{'s' * (len(keys) > 1)} {', '.join(map(repr, keys))}, "
        f"but starts with {listed((quoted(cell, 40) for cell in start), 20)}.",
        hint="Name the right one with --column. With no header, give its position from 0.",
    )
