"""Streams a classifier's examples from class folders and from tables."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple, cast

from hubtune.tables.cells import WrongShape, joined, text_of
from hubtune.tables.table import Cell, is_blank
from hubtune.wording import counted, listed

from ..collection import Example, Item, Skipped
from ..columns import ColumnFinder
from ..image_files import SUFFIXES, UnreadableImage, decodable_image, has_image_signature
from ..job_data import Piece
from ..reading import a_few_at_once, file_fault, image_bytes
from ..source import Source, is_paperwork, readable_name
from ..split_column import Placer
from ..splitting import SplitName
from .image_paths import ImagePaths
from .labels import class_of
from .roles import Kind, Roles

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


def written_labels(
    piece: Piece, finder: ColumnFinder, roles: Roles
) -> Iterator[tuple[SplitName, str]]:
    for row in Placer(finder, roles.split if piece.split == "train" else None, []).rows():
        if not isinstance(row, Skipped):
            with suppress(WrongShape):
                yield row[2] or piece.split, roles.written(row[1]) or ""


class TableReader:
    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self._folder_names: dict[str, str] = {}
        self._named: set[Path] = set()
        self._image_tables: list[Piece] = []

    def examples(
        self, piece: Piece, finder: ColumnFinder, roles: Roles, *, as_written: bool
    ) -> Iterator[Item]:
        """Each with its class or, if `as_written`, with whatever its label cells hold."""
        rows = self._rows(piece, finder, roles, as_written)
        if roles.kind != "image":
            return cast(Iterator[Item], rows)
        self._image_tables.append(piece)
        return _checked(rows, piece.source)

    def unnamed_images(self, pieces: list[Piece]) -> Iterator[str]:
        """Those that lie beside the tables, or among the ones which the tables name."""
        class_folders = [piece.path for piece in pieces if piece.path.is_dir()]
        for source in {piece.source: None for piece in self._image_tables}:
            folders = {path.parent for path in self._named if path.is_relative_to(source.path)}
            files = {path for folder in folders for path in source.listing(folder)[1]}
            if source.path.is_dir():
                roots = {each.path.parent for each in self._image_tables if each.source is source}
                files |= {path for root in roots for path in source.walk(root)}
            images = (
                path
                for path in sorted(files - self._named)
                if path.suffix.lower() in SUFFIXES
                and not any(map(path.is_relative_to, class_folders))
            )
            if rest := [*map(source.name, images)]:
                yield f"Not read, as no row names them: {listed(rest)}."

    def _rows(
        self, piece: Piece, finder: ColumnFinder, roles: Roles, as_written: bool
    ) -> Iterator[Any]:
        paths, classless = ImagePaths(piece.path, piece.source), 0
        label_role = "label" if roles.flags else f"label ({roles.labels[0]})"
        if piece.split == "train" and not as_written:
            self._folder_names |= _folder_names(finder, roles)
        splits = roles.split if piece.split == "train" else None
        for row in Placer(finder, splits, self._warnings).rows():
            if isinstance(row, Skipped):
                yield row
                continue
            place, cells, split = row
            role = label_role
            try:
                first = cells[roles.labels[0].position]
                label = roles.written(cells) if as_written else class_of(first, place)
                if label is None and not as_written:
                    classless += 1
                elif label is None or (is_blank(label) and not as_written):
                    yield Skipped(place, f"its {role} is empty", split, unlabelled=True)
                elif (role := roles.kind) == "text":
                    yield _text_row(place, cells, roles, label, split)
                else:
                    yield self._image_row(
                        place,
                        cells[roles.inputs[0].position],
                        paths,
                        self._folder_names.get(label, label),
                        split,
                    )
            except WrongShape as error:
                yield Skipped(place, f"its {role} {error}", split)
        if classless:
            rows = f"{counted(classless, 'row')} of {finder.table.file.name}"
            self._warnings.append(f"Not read, having an empty list of labels: {rows}.")

    def _image_row(
        self, place: str, cell: Cell, paths: ImagePaths, label: str, split: SplitName | None
    ) -> Skipped | _Unchecked:
        if isinstance(cell, bytes):
            return _Unchecked(place, cell, label, split)
        if isinstance(found := paths.find(text_of(cell), place), Skipped):
            return found
        self._named.add(found)
        return _Unchecked(f"{place} ({readable_name(found.name)})", found, label, split)


def _folder_names(finder: ColumnFinder, roles: Roles) -> dict[str, str]:
    """Where a bare list only numbers the class folders, their names are the better labels."""
    if roles.kind != "image" or finder.table.has_header or not roles.labels[0].is_numeric:
        return {}
    at, label = roles.inputs[0].position, roles.labels[0].position
    rows = (row.cells for row in finder.table.rows() if not row.fault)
    pairs = {
        (str(row[label]), PurePath(str(row[at]).replace("\\", "/")).parent.name) for row in rows
    }
    one_to_one = len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})
    return dict(pairs) if one_to_one and len(pairs) > 1 else {}


def _text_row(
    place: str, cells: list[Cell], roles: Roles, label: str, split: SplitName | None
) -> Item:
    values = {
        "input": joined([cells[each.position] for each in roles.inputs]).encode(errors="replace")
    }
    if roles.pair:
        values["input_pair"] = joined([cells[roles.pair.position]]).encode(errors="replace")
    return (
        Example(place, values, label, split)
        if any(values.values())
        else Skipped(place, "its text is empty")
    )


def _text_file(path: Path, label: str, source: Source) -> Item:
    name = source.name(path)
    if path.suffix.lower() != ".txt":
        return Skipped(name, "it is not a .txt file")
    if path.stem.lower() in ("readme", "license", "licence"):
        return Skipped(name, "it is paperwork, by its name")
    if fault := file_fault(path, _MAX_TEXT_FILE_BYTES):
        return Skipped(name, fault)
    text = joined(["".join(source.file(path).lines())]).encode(errors="replace")
    return Example(name, {"input": text}, label) if text else Skipped(name, "it is empty")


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
