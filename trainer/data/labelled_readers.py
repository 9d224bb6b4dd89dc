"""Streams a classifier's examples from class folders and from tables."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .collection import Example, Item, Skipped
from .findings import is_name
from .image_files import SUFFIXES, UnreadableImage, decodable_image, has_image_signature
from .image_paths import ImagePaths
from .labelled_columns import Kind, Roles
from .reading import a_few_at_once, file_fault, image_bytes
from .source import Source, is_paperwork, readable_name
from .splitting import SPLIT_WORDS, SplitName
from .tables.cells import joined, text_of
from .tables.columns import ColumnFinder, split_column
from .tables.table import Cell, Table, TableFile, is_blank
from .wording import listed

_MAX_TEXT_FILE_BYTES = 64 * 2**20


class _Unchecked(NamedTuple):
    origin: str
    image: Path | bytes
    label: str
    split: SplitName | None = None


def is_example_file(path: Path, kind: Kind) -> bool:
    if kind == "text":
        return path.suffix.lower() == ".txt" and not is_paperwork(path)
    return path.suffix.lower() in SUFFIXES or has_image_signature(path)


def folder_examples(
    folder: Path, source: Source, kind: Kind, warnings: list[str]
) -> Iterator[Item]:
    classes, loose = source.listing(folder)
    for path in loose:
        if is_example_file(path, kind):
            yield Skipped(source.name(path), "it is in no class folder")

    def files() -> Iterator[tuple[Path, str]]:
        for class_folder in _without_copies(classes, source, warnings):
            label, empty = readable_name(class_folder.name), True
            for path in source.walk(class_folder):
                empty = False
                yield path, label
            if empty:
                warnings.append(f"{source.name(class_folder)} is empty, so it is not a class.")

    if kind == "text":
        yield from (_text_file(path, label, source) for path, label in files())
    else:
        yield from _checked(
            (_Unchecked(source.name(path), path, label) for path, label in files()), source
        )


def _without_copies(folders: list[Path], source: Source, warnings: list[str]) -> list[Path]:
    """Archives often hold a second copy of all the classes in a folder beside them."""
    classes, grouped = [], []
    names = {folder.name for folder in folders}
    for folder in folders:
        inner, files = source.listing(folder)
        only_folders = len(inner) > 1 and all(map(is_paperwork, files))
        if only_folders and {path.name for path in inner} == names - {folder.name}:
            warnings.append(f"Not read, as it holds the same classes again: {source.name(folder)}.")
            continue
        classes.append(folder)
        if only_folders:
            grouped.append(source.name(folder))
    if grouped:
        warnings.append(
            f"Read as one class each, though they hold only folders: {listed(grouped)}. If the "
            f"classes are inside one of them, set `{source.param}` to it."
        )
    return classes


def table_examples(table: Table, roles: Roles) -> Iterator[Item]:
    if roles.kind == "image":
        return _checked(_image_rows(table, roles), table.file.source)
    return _text_rows(table, roles)


def _labelled_rows(
    table: Table, roles: Roles
) -> Iterator[Skipped | tuple[str, list[Cell], str, SplitName | None]]:
    splits = split_column(ColumnFinder(table))
    if splits and splits.position == roles.label.position:
        splits = None
    for row in table.rows():
        place = table.place(row)
        if row.fault:
            yield Skipped(place, row.fault)
            continue
        cell = row.cells[roles.label.position]
        label = json.dumps(cell, default=str) if isinstance(cell, list) else text_of(cell)
        word = text_of(row.cells[splits.position]).strip().lower() if splits else ""
        if is_blank(label):
            yield Skipped(place, f"its label ({roles.label}) is empty")
        elif not is_name(label):
            yield Skipped(place, f"its label ({roles.label}) is too long for a name, or holds NUL")
        elif word and word not in SPLIT_WORDS:
            yield Skipped(place, f"its {splits} is not train, validation or test")
        else:
            # An accent stored apart from its letter is the same label to every reader.
            yield place, row.cells, unicodedata.normalize("NFC", label), SPLIT_WORDS.get(word)


def _text_rows(table: Table, roles: Roles) -> Iterator[Item]:
    positions = [column.position for column in roles.inputs]
    for row in _labelled_rows(table, roles):
        if isinstance(row, Skipped):
            yield row
            continue
        place, cells, label, split = row
        values = {"input": joined([cells[at] for at in positions])}
        if roles.pair:
            values["input_pair"] = joined([cells[roles.pair.position]])
        if any(values.values()):
            yield Example(place, values, label, split)
        else:
            yield Skipped(place, "its text is empty")


def _text_file(path: Path, label: str, source: Source) -> Item:
    name = source.name(path)
    if path.suffix.lower() != ".txt":
        return Skipped(name, "it is not a .txt file")
    if fault := file_fault(path, _MAX_TEXT_FILE_BYTES):
        return Skipped(name, fault)
    text = joined(["".join(TableFile(path, source).lines())])
    return Example(name, {"input": text}, label) if text else Skipped(name, "it is empty")


def _image_rows(table: Table, roles: Roles) -> Iterator[Skipped | _Unchecked]:
    paths = ImagePaths(table.file)
    for row in _labelled_rows(table, roles):
        if isinstance(row, Skipped):
            yield row
            continue
        place, cells, label, split = row
        cell = cells[roles.inputs[0].position]
        if isinstance(cell, bytes):
            yield _Unchecked(place, cell, label, split)
        elif isinstance(found := paths.find(text_of(cell), place), Skipped):
            yield found
        else:
            yield _Unchecked(f"{place} ({readable_name(found.name)})", found, label, split)


def _checked(items: Iterable[Skipped | _Unchecked], source: Source) -> Iterator[Item]:
    def check(item: Skipped | _Unchecked) -> Item:
        if isinstance(item, Skipped):
            return item
        try:
            content = decodable_image(image_bytes(item.image), source.limits.max_image_pixels)
        except UnreadableImage as error:
            return Skipped(item.origin, error.reason)
        return Example(item.origin, {"input": content}, item.label, item.split)

    return a_few_at_once(check, items)
