"""What a layout finds in a folder."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..source import Source
from ..splitting import SplitName, split_named


def split_named_by(path: Path) -> SplitName | None:
    return split_named(path.name)


@dataclass(frozen=True)
class Part:
    """A table file, or a folder of class folders."""

    path: Path
    split: SplitName = "train"


@dataclass
class Found:
    parts: list[Part]
    left_out: list[Path] = field(default_factory=list)
    """What lies beside the parts and may be data too. The report names it."""


def no_file(_: Path) -> bool:
    """The `is_example` of a task that reads only tables."""
    return False


@dataclass(frozen=True)
class Search:
    """What a task is looking for."""

    source: Source
    is_example: Callable[[Path], bool]
    """Whether a file in a class folder would be one."""
    is_own_table: Callable[[Path], bool]
    """Whether a table that lies beside other data is surely what to train on."""
    rows_name_files: bool = False
    """If so, the examples beside a table are accounted for once its rows have been read."""
    passed_over: tuple[str, ...] = ()
    """Names of files that are no data."""

    def holds_examples(self, folder: Path) -> bool:
        return self.is_example is not no_file and any(
            map(self.is_example, self.source.walk(folder))
        )


@dataclass(frozen=True)
class Folder:
    path: Path
    folders: list[Path]
    files: list[Path]
    """Without licences, read-me files and the like."""
    look_inside: Callable[[Path], Found | None]
    """Tries every layout on a subfolder."""
