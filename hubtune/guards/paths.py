"""Which local paths a job may read."""

import os
from collections.abc import Sequence
from pathlib import Path


def is_readable(path: Path, roots: Sequence[Path], hidden: Sequence[Path] = ()) -> bool:
    """Whether `path`, after links, is inside one of `roots` and inside none of `hidden`.

    The path need not exist, so the answer tells nothing about files outside the roots.
    """
    # Unless strict, `realpath` stops following links at a loop, or at a path that is too long.
    try:
        real = os.path.realpath(path, strict=os.access(path, os.F_OK))
    except OSError:
        return False
    if os.path.realpath(real) != real:
        return False
    return _is_inside(real, roots) and not _is_inside(real, hidden)


def _is_inside(real: str, folders: Sequence[Path]) -> bool:
    return any(Path(real).is_relative_to(os.path.realpath(folder)) for folder in folders)
