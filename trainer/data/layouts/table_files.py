"""A folder with one table, or with tables named for their splits, whole or in numbered shards."""

import re
from pathlib import Path

from hubtune.errors import ErrorCode
from hubtune.tables.formats import has_table_suffix
from hubtune.wording import listed

from ..image_files import SUFFIXES
from ..source import is_paperwork
from ..splitting import SPLITS, SplitName, splits_named
from .part import Folder, Found, Part, Search, split_named_by

_LIST = re.compile(r".*(train|val|test|label|annotation|list).*\.txt", re.IGNORECASE)


def find_sure_tables(folder: Folder, search: Search) -> Found | None:
    """Tables that outrank the folders beside them, which hold the files that they name."""
    tables = [path for path in folder.files if has_table_suffix(path)]
    if folder.folders and not tables:  # Lists of images with their labels are named .txt.
        lists = [path for path in folder.files if _LIST.fullmatch(path.name)]
        tables = [
            each for each in lists[:10] if not search.is_example(each) and search.is_own_table(each)
        ]
    if not folder.folders or not any(map(search.is_own_table, tables[:10])):
        return None
    return _as_splits(tables, folder, search)


def find_tables(folder: Folder, search: Search) -> Found | None:
    if tables := [path for path in folder.files if has_table_suffix(path)]:
        return _as_splits(tables, folder, search)
    # Any name will do for a table, so long as these are not one class's examples.
    others = [path for path in folder.files if path.suffix.lower() not in SUFFIXES]
    splits = [split_named_by(path) for path in others]
    alone = len(folder.files) == len(others) == 1
    if alone or ("train" in splits and len(others) <= 10):
        return _as_splits(others, folder, search)
    return None


def _is_left_out(path: Path, search: Search) -> bool:
    if not path.is_dir():
        return not (search.rows_name_files and search.is_example(path))
    if search.rows_name_files and search.holds_examples(path):
        return any(map(has_table_suffix, search.source.listing(path)[1]))
    return not all(map(is_paperwork, search.source.walk(path)))


def _as_splits(tables: list[Path], folder: Folder, search: Search) -> Found:
    groups: dict[SplitName | None, list[Path]] = {}
    for path, split in zip(tables, splits_named([each.name for each in tables]), strict=True):
        groups.setdefault(split, []).append(path)
    unnamed = groups.pop(None, [])
    if unnamed and "train" not in groups:
        own = unnamed if _are_shards(unnamed) else list(filter(search.is_own_table, unnamed))
        groups["train"] = own or unnamed
    for paths in groups.values():
        if not _are_shards(paths):
            source = search.source
            raise source.refusal(
                ErrorCode.INVALID_DATASET,
                f"{source.name(folder.path)} holds several tables that could be the data: "
                f"{listed(map(source.name, paths))}.",
                f"Set `{source.param}` to one of them, or name them train, validation and test.",
            )
    parts = [Part(path, split) for split in SPLITS for path in groups.get(split, [])]
    read = {part.path for part in parts}
    others = [path for path in [*folder.files, *folder.folders] if path not in read]
    return Found(parts, [path for path in others if _is_left_out(path, search)])


def _are_shards(paths: list[Path]) -> bool:
    return len({re.sub(r"[0-9a-f]{8,}|\d+", "0", path.name) for path in paths}) == 1
