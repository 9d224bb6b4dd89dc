"""Prepares texts with their entities, from words with tags or from character spans.

An example's fields are `input`, the text, and in JSON: `entities`, each an `Entity`; and `words`,
the start and end of each word that the data had, if any.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import ValidateOrder
from hubtune.reports import DataReport
from hubtune.spec import Columns
from hubtune.tables.cells import WrongShape
from hubtune.tables.delimited import read_delimited
from hubtune.tables.formats import format_of
from hubtune.tables.table import Cell, Row, Rows, Table, TableFile
from hubtune.wording import counted, listed, quoted

from .. import checks
from ..collection import Arranged, Collection, Example, Item, Skipped
from ..columns import Column, ColumnFinder
from ..examples import Split
from ..job_data import Piece
from ..records import Record, RecordKind, Roles, Usual, whole_number
from ..spans import Span, whole_text
from ..splitting import SPLITS
from .conll import read_conll
from .marked import has_results, holds_marks, marks_of, placed, without_overlaps
from .tag_names import NAME_FILES, check_names, listed_names, usual_names
from .tags import OUTSIDE, Entity, entities_of, is_tag, items_of, parts_of, spelt_out

MAX_TYPES = 1_000
_TEXTS = ("text", "data_text", "content", "sentence", "data")
_TURNED_DOWN = ("reject", "ignore")
"""What Prodigy may have in a row's `answer`."""
_WORDS = ("tokens", "words")


class Entities(RecordKind):
    fields = ("input", "entities", "words")
    usual: ClassVar[Usual] = {
        "entities": ("entities", "ents", "spans", "annotations", "label", "labels", "ner"),
        "tags": ("ner_tags", "tags", "labels", "ner", "label", "word_labels", "pos_tags"),
        "tokens": _WORDS,
    }
    wanted = "texts with their entities"
    side_files = (*NAME_FILES, "metadata.json")
    answer_roles = ("tags", "entities")

    def __init__(self, order: ValidateOrder, report: Callable[[str], None]) -> None:
        super().__init__(order, report)
        self._mended = self._overlapping = 0
        self._types: dict[str, str] = {}
        self._respelt: set[str] = set()
        self._tag_names: Mapping[str, str] | None = None

    @classmethod
    def read(cls, file: TableFile) -> Table:
        form = format_of(file)
        table = (form.read is read_delimited and read_conll(file)) or form.read(file)
        return _unfolded(table) if sorted(table.columns) == ["annotations", "classes"] else table

    @classmethod
    def known_names(cls) -> frozenset[str]:
        return super().known_names() | {"text", "sentence"}

    @classmethod
    def roles(cls, table: Table, given: Columns) -> Roles:
        """`label` may hold classes, spans or tags, so what the cells are like decides."""
        every, roles = ColumnFinder(table).every, cls.given_roles(table, given)

        def candidates(role: str, usual: tuple[str, ...]) -> list[Column]:
            if role in roles:
                return [roles[role]]
            found = [each for name in usual for each in every if each.plain_name == name]
            return [each for each in found if each.values] if table.has_header else every

        if not roles.keys() & {"tokens", "tags"}:
            for spans in candidates("entities", cls.usual["entities"]):
                if "entities" in roles or holds_marks(spans.values):
                    inner = [each for each in every if each.name.startswith("data.")]
                    texts = candidates("text", _TEXTS) or (inner if len(inner) == 1 else [])
                    text = [each for each in texts if each.position != spans.position][:1]
                    verdict = [each for each in every if each.name == "answer" and text]
                    found = [spans, *text, *verdict]
                    return dict(zip(("entities", "text", "verdict"), found, strict=False))
        for tags in candidates("tags", cls.usual["tags"]):
            for words in candidates("tokens" if "tokens" in roles else "text", (*_WORDS, *_TEXTS)):
                if words.position != tags.position and (roles or _are_tagged(table, words, tags)):
                    return {"tokens": words, "tags": tags}
        return {}

    @classmethod
    def missing(cls, roles: Roles) -> str | None:
        if "entities" in roles:
            return None if "text" in roles else "text"
        return None if "tags" in roles else "tags"

    @classmethod
    def has_answers(cls, roles: Roles) -> bool:
        if "tags" not in roles:
            return super().has_answers(roles)
        return any(tag != "-1" for cell in roles["tags"].values for tag in _items(cell))

    def examples(self, piece: Piece, table: Table, roles: Roles) -> Iterator[Item]:
        sample = [*map(_items, roles["tags"].values)] if "tags" in roles else []
        numbers = [[*map(whole_number, row)] for row in sample]
        numbered = [
            [each for each in row if each is not None] for row in numbers if None not in row
        ]
        is_numbered = 2 * len(numbered) > len(sample)
        renamed = self._names(piece, table, roles["tags"], numbered) if is_numbered else None
        tags = {*renamed.values()} if renamed else {tag for row in sample for tag in row}
        if one_word_each := bool(tags) and all(parts_of(each) == ("I", each) for each in tags):
            self.warnings.append(
                f"{table.file.name} has no O and no B- or I-, so each word is an entity by itself, "
                "as with parts of speech."
            )
        is_label_studio = "entities" in roles and any(map(has_results, roles["entities"].values))
        turned_down = 0
        for record in self.records(piece, table, roles):
            if isinstance(record, Skipped):
                yield record
            elif record.cells.get("verdict") in _TURNED_DOWN:
                turned_down += 1
            elif "tags" in roles:
                yield self._tagged(record, renamed, one_word_each)
            else:
                yield self._marked(record, is_label_studio)
        if turned_down:
            count = counted(turned_down, "row")
            self.warnings.append(
                f"Not read, being rejected or ignored: {count} of {table.file.name}."
            )

    def _names(
        self, piece: Piece, table: Table, tags: Column, sample: list[list[int]]
    ) -> Mapping[str, str]:
        self.names_files |= not piece.source.path.is_dir()
        self._tag_names = listed_names(piece, tags.name) or self._tag_names
        if self._tag_names:
            check_names(self._tag_names, sample, table)
        if self._tag_names is None:
            self._tag_names = usual_names(sample, table)
            self.warnings.append(
                f"The tags of {table.file.name} are numbers, read as 0 for {OUTSIDE}, then B and "
                "I for each type. A type is called by its B's number; labels.txt can name them."
            )
        return self._tag_names

    def _tagged(
        self, record: Record, renamed: Mapping[str, str] | None, one_word_each: bool
    ) -> Item:
        try:
            role = "text"
            text, words = spelt_out(items_of(record.cells["tokens"]))
            whole_text(text)
            role = "tags"
            tags = items_of(record.cells["tags"])
            tags = [each.removesuffix(".0") for each in tags] if renamed else tags
            if renamed and (unknown := {*tags} - renamed.keys()):
                raise WrongShape(f"have {quoted(min(unknown))}, which has no name")
            tags = [renamed[each] for each in tags] if renamed else tags
            entities = entities_of(tags, words, one_word_each=one_word_each)
        except WrongShape as error:
            unlabelled = role == "tags" and not any(_items(record.cells["tags"]))
            return Skipped(record.place, f"its {role} {error}", record.split, unlabelled)
        return self._example(record, text, entities, [each for each in words if each[0] < each[1]])

    def _marked(self, record: Record, is_label_studio: bool) -> Item:
        try:
            role = "text"
            text = whole_text(record.cells["text"])
            role = "entities"
            marks = marks_of(cell := record.cells["entities"])
            if marks is None or (is_label_studio and not cell):
                return Skipped(
                    record.place, "nobody has labelled it", record.split, unlabelled=True
                )
            entities, mended = placed(marks, text)
        except WrongShape as error:
            return Skipped(record.place, f"its {role} {error}", record.split)
        kept = without_overlaps(entities, len(text))
        self._mended += mended
        self._overlapping += len({*entities}) - len(kept)
        return self._example(record, text, kept, [])

    def _example(
        self, record: Record, text: str, entities: list[Entity], words: list[Span]
    ) -> Item:
        if not text.strip():
            return Skipped(record.place, "its text is empty", record.split)
        if odd := [each.label for each in entities if not checks.is_name(each.label)]:
            return Skipped(record.place, f"{quoted(odd[0])} cannot be a type's name", record.split)
        entities = [each._replace(label=self._type(each.label)) for each in entities]
        if len(self._types) > MAX_TYPES:
            raise _refusal(f"By {record.place} there are more than {MAX_TYPES:,} types of entity.")
        texts = text, json.dumps(entities), json.dumps(words)
        values = {name: each.encode() for name, each in zip(self.fields, texts, strict=True)}
        return Example(record.place, values, "", record.split)

    def _type(self, label: str) -> str:
        """Types that differ only by case are one, as it was first spelt."""
        name = self._types.setdefault(label.casefold(), label)
        if name != label:
            self._respelt.add(f"{quoted(name)} and {quoted(label)}")
        return name

    def classes(self, collection: Collection) -> list[str]:
        if not self._types:
            raise _refusal("No text has an entity.")
        if self._respelt:
            self.warnings.append(
                f"One type each, differing only by case: {listed(sorted(self._respelt))}."
            )
        return checks.in_order(self._types.values())

    def describe(self, examples: Arranged, report: DataReport) -> None:
        for name in filter(lambda each: getattr(report, each), SPLITS):
            split = Split(self.order.examples_dir / name)
            cells = (split.read("entities", [row])[0] for row in range(len(split)))
            counts = Counter(each[2] for cell in cells for each in json.loads(cell))
            report.class_counts[name] = {each: counts[each] for each in report.classes}
        report.mended = self._mended
        report.warnings += checks.label_warnings(report.class_counts)
        unseen = [quoted(name) for name, count in report.class_counts["train"].items() if not count]
        for count, says in (
            (unseen, f"No training text has an entity of the type {listed(unseen)}."),
            (self._mended, f"Entities whose offsets were mended: {self._mended:,}."),
            (
                self._overlapping,
                f"Entities left out, as a longer one overlaps each: {self._overlapping:,}.",
            ),
        ):
            report.warnings += [says] * bool(count)


def _items(cell: Cell) -> list[str]:
    try:
        return items_of(cell)
    except WrongShape:
        return []


def _are_tagged(table: Table, words: Column, tags: Column) -> bool:
    """Most rows have a tag for each word, and these are no lists of classes."""
    rows = [(_items(row[words.position]), _items(row[tags.position])) for row in table.sample[:200]]
    if 2 * sum(len(own) == len(marks) > 0 for own, marks in rows) <= len(rows):
        return False
    if words.plain_name in _WORDS:
        return any(len(marks) > 1 for _, marks in rows)
    is_list = all(isinstance(each, list) for each in words.values)
    return any(len(marks) > 1 and (is_list or all(map(is_tag, marks))) for _, marks in rows)


def _unfolded(table: Table) -> Table:
    """One object with all of spaCy's pairs of a text and its entities, under `annotations`."""

    def rows() -> Rows:
        for row in table.rows():
            pairs = [] if row.fault else row.cells[table.columns.index("annotations")]
            for number, pair in enumerate(pairs, 1):
                if isinstance(pair, list) and len(pair) == 2:
                    yield Row(number, pair)
                elif pair:
                    yield Row(number, [], "it is not a text with its entities")

    return replace(table, columns=["text", "entities"], rows=rows, late_rows=[])


def _refusal(message: str) -> Refusal:
    hint = "Set `columns.tags` or `columns.entities` to the column that holds the entities."
    return Refusal(ErrorCode.INVALID_LABELS, message, param="columns.tags", hint=hint)
