"""Prepares questions on tables, from SQA's files or from rows that hold or name a table.

An example's fields are `input`, the question, and in JSON: `input_table`, the header and rows;
`input_history`, the earlier questions; `previous`, the cells that answered the last of those; and
`answer`, an `Answer`.
"""

import json
import os
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import ClassVar

from hubtune.errors import ErrorCode, Refusal
from hubtune.reports import DataReport
from hubtune.tables.asked import Grid, grid_of, read_grid
from hubtune.tables.cells import WrongShape, joined
from hubtune.tables.formats import has_table_suffix
from hubtune.tables.literals import structured
from hubtune.tables.table import Table
from hubtune.wording import counted, quoted

from ..collection import Arranged, Example, Item, Skipped
from ..job_data import Piece
from ..layouts.part import Found
from ..records import Record, RecordKind, Roles, Usual, whole_number
from ..source import Source
from ..turns import MOST_EARLIER_TURNS, Turn, turns_of
from .answers import Answer, Cells, answer_texts, at_cells, cells_of, matched, plain


class TableQuestions(RecordKind):
    fields = ("input", "input_table", "input_history", "previous", "answer")
    usual: ClassVar[Usual] = {
        "question": ("question", "query", "utterance"),
        "table": ("table", "table_data", "table_file", "table_path", "table_csv"),
        "header": ("table_header",),
        "answer": ("answer", "answers", "answer_text", "denotation", "float_answer"),
        "cells": ("answer_coordinates", "cells", "coordinates"),
        "history": ("history",),
        "position": ("position", "turn", "turn_id"),
        "sequence": ("sequence_id", "conversation_id", "id"),
        "annotator": ("annotator",),
    }
    wanted = "questions on tables, with their answers"
    answer_roles = ("answer", "cells")
    _worked_out = _spread = _contradicted = 0
    _first_contradicted = ""

    @classmethod
    def missing(cls, roles: Roles) -> str | None:
        needed = ("question", "table", "cells" if "cells" in roles else "answer")
        return next((role for role in needed if role not in roles), None)

    def find(self, source: Source) -> Found:
        def holds_tables(path: Path) -> bool:
            return any(map(has_table_suffix, source.walk(path) if path.is_dir() else [path]))

        found = super().find(source)
        others = [each for each in found.left_out if not holds_tables(each)]
        # A further file of questions is still worth naming.
        return Found(
            found.parts,
            [
                p
                for p in found.left_out
                if p in others or self.fitting(source, p, self.order.spec.columns)
            ],
        )

    def examples(self, piece: Piece, table: Table, roles: Roles) -> Iterator[Item]:
        from_file = lru_cache(16)(partial(self._read_file, piece))
        earlier = _Sequences(table, roles)
        for record in self.records(piece, table, roles):
            if isinstance(record, Skipped):
                yield record
                continue
            try:
                role, cell = "table", structured(record.cells["table"])
                if "header" in roles:  # As Hugging Face keeps SQA.
                    cell = {"header": structured(record.cells["header"]), "rows": cell}
                grid = from_file(cell) if isinstance(cell, str) else grid_of(cell)
                role = "history"
                turns = turns_of(record.cells.get("history")) or earlier.before(record.place)
                previous = previous_cells(turns[-1], grid) if turns else []
                role = "question"
                questions = [joined([each["question"]]) for each in [*turns, record.cells]]
                role = "answer"
                answer = answer_of(record.cells, grid)
            except WrongShape as error:
                yield Skipped(record.place, f"its {role} {error}", record.split)
                continue
            said = {*map(plain, answer_texts(record.cells.get("answer"), grid))}
            if answer.is_placed and said and said.isdisjoint(map(plain, answer.texts)):
                self._contradicted += 1
                self._first_contradicted = self._first_contradicted or record.place
            yield self._example(record, grid, questions, previous or [], answer)

    def _example(
        self, record: Record, grid: Grid, questions: list[str], previous: Cells, answer: Answer
    ) -> Item:
        place, _, split = record
        if not questions[-1]:
            return Skipped(place, "its question is empty", split)
        if not answer.texts:
            return Skipped(place, "its answer is empty", split, unlabelled=True)
        if not answer.likeliest_cells and answer.number is None:
            reason = f"its answer, {quoted(', '.join(answer.texts))}, is in no column of its table"
            return Skipped(place, reason, split)
        self._worked_out += not answer.likeliest_cells
        self._spread += answer.is_placed and len({column for _, column in answer.cells}) > 1
        parts = {"input_table": grid, "input_history": questions[:-1], "previous": previous}
        values = {
            name: json.dumps(each, ensure_ascii=False).encode()
            for name, each in (parts | {"answer": answer}).items()
        }
        values["input"] = questions[-1].encode()
        return Example(place, values, "", split, group=values["input_table"])

    def _read_file(self, piece: Piece, written: str) -> Grid:
        source, self.names_files = piece.source, True
        name = written.strip().replace("\\", "/")
        for folder in (piece.path.parent, source.folder) if name and "\0" not in name else ():
            if not source.may_read(path := folder / name):
                raise source.forbidden(
                    f"The path {quoted(written, 200)} in {source.name(piece.path)}"
                )
            if os.path.isfile(path):  # noqa: PTH113  `Path.is_file` raises for a long name.
                try:
                    return read_grid(source.file(path))
                except Refusal as refusal:
                    if refusal.code == ErrorCode.INVALID_ENCODING:
                        raise
                    raise WrongShape(f"cannot be read: {refusal.message.rstrip('.')}") from None
        raise WrongShape(f"is neither a header with rows nor a file that exists: {quoted(written)}")

    def describe(self, examples: Arranged, report: DataReport) -> None:
        if self._worked_out:
            report.warnings.append(
                "Taken to be a count, sum or average, being a number that is in no cell: "
                f"{counted(self._worked_out, 'answer')}."
            )
        if self._contradicted:
            report.warnings.append(
                f"The named cells are used, but do not hold the answer's text, in "
                f"{counted(self._contradicted, 'row')}, first {self._first_contradicted}. Rows and "
                "columns count from 0, below the header."
            )
        if self._spread:
            report.warnings.append(
                "The model picks from one column, so it cannot get right "
                f"{counted(self._spread, 'answer')} in several. Each trains on its fullest one."
            )


def answer_of(turn: Turn, grid: Grid) -> Answer:
    texts = answer_texts(turn.get("answer"), grid)
    try:
        cells = cells_of(turn.get("cells") or [], grid)
    except WrongShape as error:
        raise WrongShape(f"has cells that {error}") from None
    if cells:
        return at_cells(cells, texts, grid)
    return matched(texts, grid) if texts else Answer([])


def previous_cells(turn: Turn, grid: Grid) -> Cells | None:
    """None if the turn has only its question."""
    if all(turn.get(name) in (None, "") for name in ("answer", "cells")):
        return None
    by_cells = answer_of({"cells": turn.get("cells") or []}, grid)
    return by_cells.cells or answer_of(turn, grid).likeliest_cells


class _Sequences:
    """SQA's rows are turns, numbered by `position`. They may have been sorted or shuffled."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self._turns: dict[str, Turn] = {}
        self._follows: dict[str, str] = {}
        named: dict[tuple[object, ...], str] = {}
        wanted: dict[str, tuple[object, ...]] = {}
        above: tuple[str, tuple[object, ...]] = ("", ())
        for row in table.rows() if "position" in roles else ():
            cells = {
                role: row.cells[each.position] for role, each in roles.items() if not row.fault
            }
            if (position := whole_number(cells.get("position"))) is None:
                continue
            place, about = table.place(row), hash(str(cells.pop("table")))
            self._turns[place] = cells
            if above[1] == (about, position - 1):
                self._follows[place] = above[0]
            above = place, (about, position)
            if "sequence" in cells:
                sequence = about, str(cells["sequence"]), str(cells.get("annotator"))
                named[(*sequence, position)], wanted[place] = place, (*sequence, position - 1)
        self._follows |= {place: named[key] for place, key in wanted.items() if key in named}

    def before(self, place: str) -> list[Turn]:
        turns: list[Turn] = []
        while place in self._follows and len(turns) < MOST_EARLIER_TURNS:
            place = self._follows[place]
            turns.insert(0, self._turns[place])
        return turns
