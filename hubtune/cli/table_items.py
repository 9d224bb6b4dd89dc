"""A table to predict on. Unlike in training, the wanted columns are known, and show the header."""

from collections.abc import Sequence
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.tables.formats import open_table
from hubtune.tables.names import plain_name, positions_of
from hubtune.tables.table import Table, TableFile
from hubtune.wording import listed, quoted

Key = str | int


def open_with(
    path: Path, choices: Sequence[Sequence[Key]], encoding: str
) -> tuple[Table, list[int]]:
    """The table, and the positions of the first of `choices` whose columns are all in it."""
    tables = []
    for keys in choices:
        names = frozenset(plain_name(str(key)) for key in keys if isinstance(key, str))
        file = TableFile(path, str(path), encoding, headerless=not names, known_names=names)
        tables.append(table := open_table(file))
        found = [positions_of(key, table.columns) for key in keys]
        if all(found):
            return table, [positions[0] for positions in found]
    start = tables[0].columns if tables[0].has_header else next(iter(tables[0].sample), [])
    raise Refusal(
        ErrorCode.INVALID_COLUMNS,
        f"{path} needs the column{'s' * (len(choices[0]) > 1)} {', '.join(map(repr, choices[0]))}, "
        f"but starts with {listed((quoted(cell, 40) for cell in start), 20)}.",
        hint="Name the right one with --column. With no header, give its position from 0.",
    )
