"""What every format gives, and how columns are found in it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from hubtune.errors import ErrorCode, Refusal

Key = str | int
Choices = Sequence[Sequence[Key]]
"""Lists of columns. The first whose columns are all in a table is the wanted one."""

SAVE_AS_CSV = 'Save it as CSV (in Excel, "CSV UTF-8")'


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
    warning: str | None = None


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def library(name: str, path: Path) -> Any:
    """One that the `worker` extra has, and the base install does without."""
    try:
        return import_module(name)
    except ImportError:
        raise Refusal(
            ErrorCode.MISSING_EXTRA,
            f"Reading {path} needs {name}, which is not installed.",
            hint=f"{SAVE_AS_CSV}, or run: pip install {name}",
        ) from None


def damaged(path: Path, kind: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_DATASET, f"{path} is damaged, or is not {kind}.", hint=f"{SAVE_AS_CSV}."
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_") or name


def find_columns(keys: Sequence[Key], names: Sequence[str]) -> list[int] | None:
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


def no_columns(path: Path, keys: Sequence[Key], start: Sequence[str]) -> Refusal:
    shown = ", ".join(repr(cell[:40]) for cell in start[:20])
    return Refusal(
        ErrorCode.INVALID_COLUMNS,
        f"{path} needs the column{'s' * (len(keys) > 1)} {', '.join(map(repr, keys))}, but "
        + (f"starts with {shown}." if start else "is empty."),
        hint="Name the right one with --column. With no header, give its position from 0.",
    )
