"""Finds the file that a table's cell names."""

import os
import unicodedata
from functools import cached_property
from pathlib import Path

from hubtune.wording import listed, quoted

from ..collection import Skipped
from ..source import Source

_LEFT_OUT_SUFFIXES = (".jpg", ".jpeg", ".png")
_MAX_SUBFOLDERS = 200


class ImagePaths:
    def __init__(self, table: Path, source: Source) -> None:
        self._source = source
        self._beside = table.parent
        # train.csv may name the files of train/ and test.csv the same names in test/.
        namesake = self._beside / table.name.partition(".")[0]
        self._bases = list(dict.fromkeys([self._beside, self._source.folder, namesake]))

    def find(self, cell: str, place: str) -> Path | Skipped:
        written = cell.strip().removeprefix("file://").replace("\\", "/")
        if not written:
            return Skipped(place, "it names no image")
        if "://" in written:
            return Skipped(place, "it names a URL; download the images, and give their paths")
        if "\0" not in written:
            if not self._source.may_read(self._beside / written):
                raise self._source.forbidden(f"The path {quoted(cell, 200)} in {place}")
            forms = (unicodedata.normalize(form, written) for form in ("NFC", "NFD"))
            names = [
                *dict.fromkeys([written, *forms]),
                *(written + end for end in _LEFT_OUT_SUFFIXES),
            ]
            for name in names:
                if found := self._existing(self._bases, name):
                    return found[0]
                found = self._existing(self._subfolders, name)
                if len(found) == 1:
                    return found[0]
                if found:
                    return Skipped(place, f"it could mean {listed(map(self._source.name, found))}")
        return Skipped(place, f"there is no file {quoted(cell, 200)}")

    def _existing(self, bases: list[Path], name: str) -> list[Path]:
        paths = (base / name for base in bases)
        # `os.path.isfile` answers False for a name that is too long, where `Path.is_file` raises.
        return [path for path in paths if os.path.isfile(path) and self._source.may_read(path)]  # noqa: PTH113

    @cached_property
    def _subfolders(self) -> list[Path]:
        folders = sorted(path for path in self._beside.glob("[!.]*/") if path.name != "__MACOSX")
        return folders if len(folders) <= _MAX_SUBFOLDERS else []
