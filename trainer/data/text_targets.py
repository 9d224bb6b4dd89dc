"""Prepares a language model's examples from tables.

Their fields are `input`, `origin` and `target`, in which `ALTERNATIVE` parts the right answers.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import ValidateOrder
from hubtune.spec import Columns

from . import findings
from .collection import Collection, Example, Item, Skipped, Ticker
from .examples import write_classes
from .job_data import Piece, PreparedData, find_pieces, placed
from .layouts.part import Found, Search
from .layouts.registry import find_parts
from .source import Source
from .splitting import SPLIT_WORDS
from .tables import names
from .tables.cells import text_of
from .tables.columns import ColumnFinder, check_roles, names_in, split_column
from .tables.formats import open_table
from .tables.table import Cell, Table, TableFile
from .target_columns import Roles, find_roles
from .wording import counted

ALTERNATIVE = b"\xff"  # No UTF-8 text holds it.
BLANK_STARTS = ((r"^[ \t\n]*\n", ""), (r"^ ([^ \t][^\n]*(?:\n[^ ]|$))", r"\1"))
"""What a text loses: blank lines, and a lone space that is no indentation. RE2 reads them too."""


def prepare_targets(order: ValidateOrder, report: Callable[[str], None]) -> PreparedData:
    """Writes `order.examples_dir`, byte for byte the same for the same input and seed."""
    report("Looking through the data set")
    ticker = Ticker(report)
    warnings: list[str] = []
    tables = _Tables(order.spec.columns, warnings)
    pieces = find_pieces(order, tables.find, warnings)
    opened = [(piece, both) for piece in pieces if (both := tables.open(piece))]

    order.examples_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=order.examples_dir) as spool:
        with Collection(Path(spool), ["input", "target"], order.spec, ticker) as collection:
            for piece, (table, roles) in opened:
                for item, split in placed(
                    _examples(table, roles, warnings), piece, order, warnings
                ):
                    collection.add(item, split)
        collection.check_skipped()
        examples = collection.arrange([""])
        findings.check_splits(examples, [piece for piece, _ in opened])
        examples.make_splits(order.spec)
        warnings += findings.duplicate_warnings(examples)
        examples.write(order.examples_dir, ticker)
    write_classes(order.examples_dir, [])
    return PreparedData(opened[0][1][1].as_used(), collection.report(examples, warnings))


class _Tables:
    """Finds the tables, and opens each with the first one's columns as far as it has them."""

    def __init__(self, given: Columns, warnings: list[str]) -> None:
        check_roles(given, ["source", "target"], "writes text")
        self._given, self._warnings = given, warnings
        self._known_names = names.USUAL | {*names.SOURCE, *names.TARGET} | names_in(given)
        self._first: Roles | None = None
        self._headerless = False

    def find(self, source: Source) -> Found:
        found = find_parts(Search(source, lambda _: False, lambda path: self._fits(source, path)))
        if found is None:
            raise source.refusal(
                ErrorCode.INVALID_DATASET,
                f"{source.name(source.path)} holds no table, and the model writes text.",
                f"Set `{source.param}` to a table with a source and a target column.",
            )
        return found

    def open(self, piece: Piece) -> tuple[Table, Roles] | None:
        """None for a data set's own test table if it has no targets, as contests ship them."""
        table = self._table(piece.source, piece.path)
        self._warnings += table.warnings
        if self._first is None:
            self._first = roles = find_roles(table, self._given)
            self._headerless = not table.has_header
            self._known_names |= names_in(Columns(**roles.as_used()))
            if roles.guessed:
                self._warnings.append(
                    f"The model learns to write {roles.target} from {roles.sources[0]}, by their "
                    "order. `columns.source` and `columns.target` set them."
                )
            return table, roles
        first, finder = self._first, ColumnFinder(table)
        has_sources = all(finder.matching(column.key) for column in first.sources)
        targets = finder.matching(first.target.key)
        own_test = piece.split == "test" and piece.source.param == "dataset"
        if own_test and has_sources and not any(column.values for column in targets):
            self._warnings.append(f"Not read, having no targets: {table.file.name}.")
            return None
        like_first = Columns(**first.as_used()) if has_sources and targets else self._given
        return table, find_roles(table, like_first)

    def _table(self, source: Source, path: Path) -> Table:
        return open_table(TableFile(path, source, self._headerless, self._known_names))

    def _fits(self, source: Source, path: Path) -> bool:
        try:
            return not find_roles(self._table(source, path), self._given).guessed
        except Refusal:
            return False


def _examples(table: Table, roles: Roles, warnings: list[str]) -> Iterator[Item]:
    splits = split_column(ColumnFinder(table))
    positions = [column.position for column in roles.sources]
    with_several = 0
    for row in table.rows():
        place = table.place(row)
        if row.fault:
            yield Skipped(place, row.fault)
            continue
        parts = [_laid_out(_said(row.cells[at])) for at in positions]
        source, cell = b"\n\n".join(filter(None, parts)), _said(row.cells[roles.target.position])
        answers = cell if isinstance(cell, list) else [cell]
        target = ALTERNATIVE.join(filter(None, [_laid_out(each) for each in answers if each]))
        with_several += ALTERNATIVE in target
        word = text_of(row.cells[splits.position]).strip().lower() if splits else ""
        if not source:
            yield Skipped(place, "its source is empty")
        elif not target:
            yield Skipped(place, f"its target ({roles.target}) is empty")
        elif word and word not in SPLIT_WORDS:
            yield Skipped(place, f"its {splits} is not train, validation or test")
        else:
            yield Example(place, {"input": source, "target": target}, "", SPLIT_WORDS.get(word))
    if with_several:
        warnings.append(
            f"In {table.file.name}, a list in {roles.target} is taken as alternative answers "
            f"({counted(with_several, 'row')}). If it holds the sentences of one, join them first."
        )


def _laid_out(cell: Cell) -> bytes:
    """The first line keeps its indentation, without which code would break."""
    text = re.sub("\r\n?", "\n", text_of(cell)).rstrip()
    for pattern, replacement in BLANK_STARTS:
        text = re.sub(pattern, replacement, text, count=1)
    return text.encode(errors="replace")


def _said(cell: Cell) -> Cell:
    """A list of chat messages as the text of their contents."""
    if isinstance(cell, list) and all(isinstance(one, dict) and "content" in one for one in cell):
        return "\n\n".join(text_of(one["content"] or "") for one in cell)
    return cell
