"""Data whose rows are read as records: a cell for each role, which may be a list or an object."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import ClassVar, NamedTuple

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Columns
from hubtune.tables import names
from hubtune.tables.formats import open_table
from hubtune.tables.table import Cell, Rows, Table, TableFile

from .collection import Item, Skipped
from .columns import Column, ColumnFinder, check_has_rows, names_in
from .job_data import Piece, find_pieces
from .layouts.part import Found, Search, no_file
from .layouts.registry import find_parts
from .road import DataKind
from .source import Source, census
from .split_column import Placer, split_column
from .splitting import SplitName

Usual = Mapping[str, tuple[str, ...]]
"""For each role, what its column is usually called, the likeliest first."""
Roles = dict[str, Column]


class Record(NamedTuple):
    place: str
    cells: dict[str, Cell]
    """By role."""
    split: SplitName | None


class RecordKind(DataKind):
    usual: ClassVar[Usual]
    wanted: ClassVar[str]
    """What the table should hold, for refusals."""
    answer_roles: ClassVar[tuple[str, ...]]
    side_files: ClassVar[tuple[str, ...]] = ()
    """Names of files that lie beside such data, and hold no examples."""
    names_files = False
    """Its rows have led to other files, which may lie anywhere."""

    @classmethod
    @abstractmethod
    def missing(cls, roles: Roles) -> str | None:
        """A role that the task cannot do without, if the table lacks one."""

    @abstractmethod
    def examples(self, piece: Piece, table: Table, roles: Roles) -> Iterable[Item]: ...

    @classmethod
    def read(cls, file: TableFile) -> Table:
        return open_table(file)

    @classmethod
    def given_roles(cls, table: Table, given: Columns) -> Roles:
        finder, roles = ColumnFinder(table), {}
        for role, key in given.model_dump(exclude_none=True).items():
            if isinstance(key, list):
                raise finder.refusal(f"can have only one column as its {role}", role)
            roles[role] = finder.given(key, role)
        return roles

    @classmethod
    def roles(cls, table: Table, given: Columns) -> Roles:
        roles = cls.given_roles(table, given)
        by_name = {each.plain_name: each for each in reversed(ColumnFinder(table).every)}
        for role, usual in cls.usual.items():
            found = (by_name[name] for name in usual if name in by_name)
            taken = {each.position for each in roles.values()}
            if role not in roles and (free := [c for c in found if c.position not in taken]):
                roles[role] = free[0]
        return roles

    @classmethod
    def known_names(cls) -> frozenset[str]:
        return frozenset(name for usual in cls.usual.values() for name in usual)

    def open(self) -> list[tuple[Piece, Iterable[Item]]]:
        streams: list[tuple[Piece, Iterable[Item]]] = []
        for piece in find_pieces(self.order, self.find, self.warnings, self.ticker):
            table = self.table(piece.source, piece.path, self.order.spec.columns)
            check_has_rows(table)
            finder, is_own_test = ColumnFinder(table), piece.split == "test"
            roles = self.roles(table, self.order.spec.columns)
            if is_own_test and piece.source.param == "dataset" and not self.has_answers(roles):
                self.warnings.append(f"Not read, having no answers: {table.file.name}.")
                continue
            if role := self.missing(roles):
                raise finder.refusal(f"has no column that is clearly the {role}", role)
            self.warnings += table.warnings
            settable = {r: each.key for r, each in roles.items() if r in Columns.model_fields}
            self.columns = self.columns or settable
            self.unused_columns |= finder.unused([*roles.values(), _splits(finder, roles)])
            streams.append((piece, self.examples(piece, table, roles)))
        return streams

    def find(self, source: Source) -> Found:
        found = self.search(
            source, lambda path: self.fitting(source, path, self.order.spec.columns)
        )
        if found is None:
            raise source.refusal(
                ErrorCode.INVALID_DATASET,
                f"{source.name(source.path)} holds no table. "
                f"It holds {census(islice(source.walk(source.path), 1000)) or 'nothing'}.",
                f"Set `{source.param}` to a file of {self.wanted}.",
            )
        return found

    def records(self, piece: Piece, table: Table, roles: Roles) -> Iterator[Record | Skipped]:
        finder = ColumnFinder(table)
        splits = _splits(finder, roles) if piece.split == "train" else None
        for row in Placer(finder, splits, self.warnings).rows():
            if isinstance(row, Skipped):
                yield row
            else:
                place, cells, split = row
                yield Record(place, {r: cells[each.position] for r, each in roles.items()}, split)

    @classmethod
    def table(cls, source: Source, path: Path, given: Columns, *, glancing: bool = False) -> Table:
        known = cls.known_names() | names_in(given)
        file = source.file(path, known_names=known | names.USUAL, objects=known, glancing=glancing)
        return regrouped(cls.read(file), known)

    @classmethod
    def fitting(cls, source: Source, path: Path, given: Columns) -> tuple[Table, Roles] | None:
        """The start of the table, if it has the roles. A fault is left to the real read."""
        with suppress(Refusal):
            table = cls.table(source, path, given, glancing=True)
            if not cls.missing(roles := cls.roles(table, given)):
                return table, roles
        return None

    @classmethod
    def search(cls, source: Source, fits: Callable[[Path], object]) -> Found | None:
        search = Search(source, no_file, lambda path: bool(fits(path)), passed_over=cls.side_files)
        return find_parts(search)

    @classmethod
    def has_answers(cls, roles: Roles) -> bool:
        """A contest's test set has none."""
        return any(roles[each].values for each in cls.answer_roles if each in roles)

    @classmethod
    def may_be_classes(cls, table: Table, roles: Roles) -> bool:
        """The columns have the right names, but what they hold suits a classifier better."""
        return False


def _splits(finder: ColumnFinder, roles: Roles) -> Column | None:
    return split_column(finder, [finder.every[each.position] for each in roles.values()])


def regrouped(table: Table, wanted: frozenset[str]) -> Table:
    """An object may be spread over columns such as `answers.text`. Put the wanted ones back."""
    groups: dict[str | int, list[tuple[str, int]]] = {}
    for at, name in enumerate(table.columns):
        outer, _, inner = name.partition(".")
        is_spread = inner and names.plain_name(outer) in wanted
        groups.setdefault(outer if is_spread else name or at, []).append(
            (inner * bool(is_spread), at)
        )
    if not any(inner for members in groups.values() for inner, _ in members):
        return table

    def gathered(cells: list[Cell]) -> list[Cell]:
        objects = ({key: cells[at] for key, at in each} for each in groups.values())
        # Some rows may have a plain value where others have an object.
        return [
            each.pop("", "") or {key: cell for key, cell in each.items() if cell != ""} or ""
            for each in objects
        ]

    def rows() -> Rows:
        with closing(table.rows()) as every:
            for row in every:
                yield row if row.fault else row._replace(cells=gathered(row.cells))

    columns = [name if isinstance(name, str) else "" for name in groups]
    return replace(table, columns=columns, rows=rows, late_rows=[*map(gathered, table.late_rows)])


def whole_number(cell: object) -> int | None:
    """A spreadsheet or pandas may have saved 3 as 3.0."""
    digits = str(cell).strip().removesuffix(".0")
    return int(digits) if len(digits) < 19 and digits.removeprefix("-").isdecimal() else None
