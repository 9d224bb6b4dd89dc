"""A data set's files, and which image an annotation is for."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from hubtune.wording import listed, quoted

from ..collection import Skipped
from ..image_files import SUFFIXES
from ..layouts.part import split_named_by
from ..source import Source, readable_name
from ..splitting import SplitName


def plain_stem(name: str) -> str:
    """Of an image's name or path as anyone writes it: on Windows, or with no suffix."""
    path = PurePosixPath(readable_name(name.strip().replace("\\", "/")).casefold())
    return path.stem if path.suffix in SUFFIXES else path.name


class DataFiles:
    def __init__(self, source: Source, training: "DataFiles | None" = None) -> None:
        self.source = source
        self.training = training
        """The training data's files, if these are another split's."""
        self.images: list[Path] = []
        self.warnings: list[str] = []
        self.unused_columns: dict[str, list[str]] = {}
        self._others: dict[str, list[Path]] = defaultdict(list)
        for path in source.walk(source.path) if source.path.is_dir() else [source.path]:
            suffix = path.suffix.lower()
            (self.images if suffix in SUFFIXES else self._others[suffix]).append(path)

    @property
    def others(self) -> list[Path]:
        return self.ending(*self._others)

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self._others.get(suffix, ())]

    def named(self, name: str) -> list[Path]:
        """`a.webp` may be the whole stem of `a.webp.png`."""
        return self._by_stem.get(plain_stem(f"{name}.png")) or self._by_stem.get(
            plain_stem(name), []
        )

    def image_for(self, annotation: Path, written: str, origin: str) -> Path | Skipped:
        """By its name alone, as the folders that a tool wrote are those of another machine."""
        given = PurePosixPath(written.strip().replace("\\", "/"))
        found = self.named(written) if self.source.path.is_dir() else self._beside(given)
        if own := self.split_of(annotation.parent):  # Another split's namesake is another picture.
            found = [path for path in found if self.split_of(path.parent) in (own, None)]
        if not found:
            return Skipped(origin, f"there is no image {quoted(written, 200)}")
        if len(found) == 1:
            return found[0]
        folders, split = {*annotation.parent.parts, *given.parent.parts}, self.split_of(annotation)

        def closeness(path: Path) -> tuple[bool, bool, int, bool, bool]:
            return (
                path.parts[-len(given.parts) :] == given.parts,
                path.parent == annotation.parent,
                len(folders.intersection(path.parent.parts)),
                self.split_of(path.parent) == split,
                "images" in self.source.name(path.parent).lower(),  # And not masks.
            )

        best = max(map(closeness, found))
        if len(closest := [path for path in found if closeness(path) == best]) > 1:
            return Skipped(origin, f"it could be for {listed(map(self.source.name, closest))}")
        return closest[0]

    def split_of(self, *paths: Path) -> SplitName | None:
        """The innermost name that tells, in the first path that has one."""
        for path in paths:
            if path.is_relative_to(self.source.folder):
                for part in reversed(path.relative_to(self.source.folder).parts):
                    if split := split_named_by(Path(part)):
                        return split
        return None

    def left_out(self, annotated: Sequence[Path]) -> Iterator[Path]:
        """The images that lie among annotated ones, but have no annotation."""
        used, folders = set(annotated), {path.parent for path in annotated}
        return (path for path in self.images if path.parent in folders and path not in used)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            index[plain_stem(path.name)].append(path)
        return index

    def _beside(self, given: PurePosixPath) -> list[Path]:
        """For a data set that is one annotation file: where COCO's own layouts keep images."""
        here, split_folder = self.source.folder, self.source.path.stem.rpartition("_")[2]
        for base in (here, here.parent):
            for folder in ("", "images", split_folder, f"images/{split_folder}"):
                for path in (base / folder / given, base / folder / given.name):
                    # `os.path.isfile` answers False for a name that no file can have.
                    if os.path.isfile(path) and self.source.may_read(path):  # noqa: PTH113
                        return [path]
        return []
