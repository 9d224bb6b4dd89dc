"""Finds a classifier's data, and opens its tables with the same columns in every split."""

import re
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Columns
from hubtune.tables import names
from hubtune.tables.formats import has_table_suffix, open_table
from hubtune.tables.table import Table

from ..columns import Column, ColumnFinder, is_set, named, names_in
from ..job_data import Piece
from ..layouts.part import Found, Search
from ..layouts.registry import find_parts
from ..source import Source, census
from .readers import is_example_file
from .roles import Kind, Roles, find_roles, holds_numbers, wrong_kind
from .survey import Wanted

_NAMED_FOR_LABELS = re.compile("label|annotation", re.IGNORECASE)


class LabelledSearch:
    def __init__(
        self, given: Columns, kind: Kind, wanted: Wanted | None, warnings: list[str]
    ) -> None:
        self.kind = kind
        self.training_roles: Roles | None = None
        """Those of the first table."""
        self._given, self._wanted, self._warnings = given, wanted, warnings
        self._headerless = False
        self._nearest = ""
        """Why the first table that was tried did not fit."""
        self._known_labels: frozenset[str] = frozenset()
        self._known_names = names.USUAL | names_in(given)

    def find(self, source: Source) -> Found:
        is_example = partial(is_example_file, kind=self.kind)
        search = Search(
            source, is_example, partial(self._is_own_table, source), self.kind == "image"
        )
        if found := find_parts(search):
            return found
        files = list(islice(source.walk(source.path), 1000))
        name = source.name(source.path)
        if not any(map(is_example, files)):
            other: Kind = "text" if self.kind == "image" else "image"
            if any(is_example_file(path, other) for path in files):
                raise wrong_kind(name, self.kind)
        seen = (
            f"It holds {census(files)}, such as {source.name(files[0])}."
            if files
            else "It is empty."
        )
        seen += f" The nearest to a fit: {self._nearest}" if self._nearest else ""
        examples = "images" if self.kind == "image" else ".txt files"
        raise source.refusal(
            ErrorCode.INVALID_DATASET,
            f"{name} has neither class folders nor one table. {seen}",
            f"Put each class's {examples} in a subfolder named for it, or set `{source.param}` "
            "to a table with a label column.",
        )

    def check_folder(self, piece: Piece) -> None:
        name = piece.source.name(piece.path)
        if self.training_roles and self.training_roles.pair:
            raise piece.source.refusal(
                ErrorCode.INVALID_DATASET,
                f"{name} holds single texts, but the training data has pairs.",
                "Give every split as a table with the same columns.",
            )
        if piece.split == "train" and is_set(self._given):
            self._warnings.append(f"`columns` is not used: {name} holds class folders.")

    def open(self, piece: Piece) -> tuple[ColumnFinder, Roles] | None:
        """None for a data set's own test table if it has no labels, as contests ship them."""
        table = self._table(piece.source, piece.path)
        self._warnings += table.warnings
        finder = ColumnFinder(table)
        if self.training_roles is None:
            roles = find_roles(finder, self._given, self.kind, self._wanted)
            self.training_roles, self._headerless = roles, not table.has_header
            self._known_names |= names_in(Columns(**roles.as_used()))
            self._known_labels = frozenset(str(one) for each in roles.labels for one in each.values)
            return finder, roles
        first = self.training_roles
        labels = (
            [one for each in first.labels for one in finder.matching(each.key)]
            or named(finder.every, names.LABEL)
            or list(filter(self._holds_known_labels, finder.every))
        )
        own_test = piece.split == "test" and piece.source.param == "dataset"
        if (
            own_test
            and (table.has_header or self._headerless)
            and not any(one.values for one in labels)
        ):
            self._warnings.append(f"Not read, having no labels: {table.file.name}.")
            return None
        roles = find_roles(finder, self._like(first, finder), self.kind, self._wanted)
        if first.flags or roles.flags:
            own = [[each.plain_name for each in one.labels] for one in (first, roles)]
            if len(own[0]) != len(own[1]) or (all(map(any, own)) and own[0] != own[1]):
                raise finder.refusal("must have the training data's label columns", "label")
            roles = replace(roles, flags=first.flags)
        if bool(roles.pair) != bool(first.pair):
            raise finder.refusal(
                "must have pairs of texts if, and only if, the training data has", "text_pair"
            )
        return finder, roles

    def _holds_known_labels(self, column: Column) -> bool:
        known = sum(str(cell) in self._known_labels for cell in column.values)
        return known * 2 > len(column.values) and not column.is_index

    def _like(self, first: Roles, finder: ColumnFinder) -> Columns:
        """The first table's columns, as far as this one has them."""
        if not finder.table.has_header:
            return Columns(**first.as_used(by_position=True))
        chosen = self._given.model_dump()
        for role, keys in first.as_used().items():
            every = keys if isinstance(keys, list) else [keys]
            if all(isinstance(key, str) and finder.matching(key) for key in every):
                chosen[role] = keys
        return Columns(**chosen)

    def _table(self, source: Source, path: Path) -> Table:
        known = {"known_names": self._known_names, "known_labels": self._known_labels}
        return open_table(source.file(path, headerless=self._headerless, **known))

    @staticmethod
    def _is_beside_its_images(source: Source, path: Path, roles: Roles) -> bool:
        """One folder of images is no set of class folders, so the table has their labels."""
        folders = source.listing(path.parent)[0]
        is_flat = len(folders) == 1 and not source.listing(folders[0])[0]
        return is_flat and bool(roles.flags or holds_numbers(roles.labels[0]))

    def _is_own_table(self, source: Source, path: Path) -> bool:
        """It has the input and a label. A list of files and their authors must not pass."""
        try:
            table = self._table(source, path)
            roles = find_roles(ColumnFinder(table), self._given, self.kind, self._wanted)
        except Refusal as refusal:
            self._nearest = self._nearest or refusal.message
            return is_set(self._given) and has_table_suffix(path)
        return (
            is_set(self._given)
            or not table.has_header
            or roles.labels[0].plain_name in names.LABEL
            or (self._wanted in ("labels", "number") and has_table_suffix(path))
            or (self.kind == "image" and self._is_beside_its_images(source, path, roles))
            or (self.kind == "image" and _NAMED_FOR_LABELS.search(path.name) is not None)
        )
