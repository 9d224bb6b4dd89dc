"""Walking a folder as a model's loader sees it: through links."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path


def walk(folder: Path, check: Callable[[Path], None] = lambda path: None) -> Iterator[Path]:
    """Files and folders in a fixed order. `check` sees each one before it is entered."""
    return _walk(folder, check, frozenset())


def _walk(folder: Path, check: Callable[[Path], None], above: frozenset[str]) -> Iterator[Path]:
    above |= {os.path.realpath(folder)}
    for child in sorted(folder.iterdir()):
        if child.name == ".git":  # A clone holds every weight a second time in there.
            continue
        check(child)
        if child.is_file():
            yield child
        elif child.is_dir() and os.path.realpath(child) not in above:
            yield child
            yield from _walk(child, check, above)
