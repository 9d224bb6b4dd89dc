"""Prepares questions on passages: SQuAD's JSON, CoQA's, or a row for each question.

An example's fields are `input`, the question; `input_context`, the passage; and in JSON:
`input_history`, the earlier questions with their answers; and `answer`, an `Answer`.
"""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, ClassVar

from hubtune.errors import ErrorCode, Refusal
from hubtune.reports import DataReport
from hubtune.tables.cells import WrongShape, joined, text_of
from hubtune.tables.literals import structured
from hubtune.tables.table import Cell, Table, is_blank
from hubtune.wording import counted, quoted

from .. import checks
from ..collection import Arranged, Collection, Example, Item, Skipped
from ..job_data import Piece
from ..records import Record, RecordKind, Roles, Usual, whole_number
from ..spans import Span, locate, whole_text
from ..turns import MOST_EARLIER_TURNS, spoken, turns_of
from .answers import KINDS, NO_ANSWER, Answer, free_answer, quoted_answer

History = list[tuple[str, str]]


class Passages(RecordKind):
    fields = ("input", "input_context", "input_history", "answer")
    usual: ClassVar[Usual] = {
        "question": ("question", "questions", "query"),
        "context": ("context", "passage", "story", "paragraph", "document", "text"),
        "answer": ("answers", "answer", "answer_text"),
        "start": ("answer_start", "start"),
        "impossible": ("is_impossible",),
        "history": ("history",),
        "more_answers": ("additional_answers",),
        "paragraphs": ("paragraphs",),
    }
    wanted = "questions with their passages and answers"
    answer_roles = ("answer", "paragraphs")
    _mended = _blank = 0

    @classmethod
    def missing(cls, roles: Roles) -> str | None:
        if "question" not in roles and "paragraphs" in roles:
            return None if any(map(_are_paragraphs, roles["paragraphs"].values)) else "question"
        return next((role for role in ("question", "context", "answer") if role not in roles), None)

    @classmethod
    def has_answers(cls, roles: Roles) -> bool:
        cells = roles["answer"].values if "answer" in roles else []
        said = (each for cell in cells for each in _entries(structured(cell)))
        return "paragraphs" in roles or any(
            each.get("text") or each.get("input_text") for each in said
        )

    @classmethod
    def may_be_classes(cls, table: Table, roles: Roles) -> bool:
        """A few answers recur, and mostly not in their passages."""
        if (
            "paragraphs" in roles
            or not (own := roles.get("answer"))
            or 5 * own.distinct > len(own.values)
        ):
            return False
        rows = [(row[own.position], row[roles["context"].position]) for row in table.sample[:100]]
        unusable = 0
        for answer, passage in rows:
            try:
                if isinstance(answer := structured(answer), str):
                    quoted_answer([(answer, None)], text_of(passage), "")
            except WrongShape:
                unusable += 1
        return 2 * unusable > len(rows)

    def examples(self, piece: Piece, table: Table, roles: Roles) -> Iterator[Item]:
        for record in self.records(piece, table, roles):
            if isinstance(record, Skipped):
                yield record
            elif "question" not in roles:
                yield from self._article(record)
            elif roles["question"].plain_name == "questions" and (turns := _turns(record)):
                yield from self._conversation(record, turns)
            else:
                yield self._row(record)

    def _article(self, record: Record) -> Iterator[Item]:
        if not _are_paragraphs(paragraphs := record.cells["paragraphs"]):
            yield Skipped(record.place, "its paragraphs lack `context` or `qas`", record.split)
            return
        for number, paragraph in enumerate(_entries(paragraphs), 1):
            for order, each in enumerate(_entries(paragraph["qas"]), 1):
                named = f" ({quoted(each['id'])})" if each.get("id") else ""
                place = f"{record.place}, paragraph {number}, question {order}{named}"
                if not each.keys() & {"answers", "is_impossible"}:
                    yield Skipped(place, "it has no `answers`", record.split, unlabelled=True)
                    continue
                cells = {
                    "question": each.get("question", ""),
                    "context": paragraph["context"],
                    "answer": each.get("answers") or [],
                    "impossible": each.get("is_impossible", ""),
                }
                yield self._row(Record(place, cells, record.split))

    def _row(self, record: Record) -> Item:
        cells = record.cells
        try:
            role = "question"
            question = joined([cells["question"]])
            role = "context"
            passage = whole_text(cells["context"])
            role = "history"
            history = spoken(turns_of(cells.get("history")))
            role = "answer"
            is_impossible = str(cells.get("impossible")).strip().lower() in ("true", "1")
            given = [] if is_impossible else _given(cells, passage)
            answer, is_mended = quoted_answer(given, passage, question)
        except WrongShape as error:
            return Skipped(record.place, f"its {role} {error}", record.split)
        self._mended += is_mended
        is_text = isinstance(cells["answer"], str)
        self._blank += is_text and is_blank(cells["answer"]) and not is_impossible
        return _example(record, question, passage, history, answer)

    def _conversation(self, record: Record, turns: list[list[dict[str, Any]]]) -> Iterator[Item]:
        history: History = []
        for number, (asked, own, *others) in enumerate(turns, 1):
            turn = record._replace(place=f"{record.place}, turn {number}")
            question, texts = "", []
            try:
                role = "question"
                question = joined([asked.get("input_text", "")])
                role = "story"
                passage = whole_text(record.cells["context"])
                role = "answer"
                texts = [
                    joined([each.get("input_text", "")]) for each in (own, *filter(None, others))
                ]
                if not texts[0]:
                    raise WrongShape("is empty")
                answer = free_answer(texts, self._rationale(own, passage), passage, question)
                yield _example(turn, question, passage, history[-MOST_EARLIER_TURNS:], answer)
            except WrongShape as error:
                yield Skipped(turn.place, f"its {role} {error}", turn.split)
            history.append((question, "".join(texts[:1])))

    def _rationale(self, answer: dict[str, Any], passage: str) -> Span | None:
        start, end = (
            whole_number(answer.get(f"span_{edge}", answer.get(f"answer_{edge}")))
            for edge in ("start", "end")
        )
        if start is not None and start < 0:
            return None
        if (text := text_of(answer.get("span_text", ""))).strip():
            span = locate(passage, text, start)
            self._mended += bool(span and start is not None and not passage.startswith(text, start))
            return span
        return None if start is None or end is None else (start, end)

    def classes(self, collection: Collection) -> list[str]:
        if (found := collection.label_counts()).keys() <= {NO_ANSWER}:
            raise Refusal(
                ErrorCode.INVALID_LABELS,
                "No question has an answer.",
                param="columns.answer",
                hint="Set `columns.answer` to the column that holds them.",
            )
        return [kind for kind in KINDS if kind in found]

    def describe(self, examples: Arranged, report: DataReport) -> None:
        report.class_counts = checks.class_counts(examples, report.classes)
        report.mended = self._mended
        if self._mended:
            report.warnings.append(
                f"Mended, by finding the answer's text nearby: {counted(self._mended, 'offset')}."
            )
        if self._blank:
            report.warnings.append(
                "Taken to have no answer in the passage, as the cell is empty: "
                f"{counted(self._blank, 'question')}."
            )


def _example(record: Record, question: str, passage: str, history: History, answer: Answer) -> Item:
    if not (question and passage.strip()):
        role = "passage" if question else "question"
        return Skipped(record.place, f"its {role} is empty", record.split)
    texts = question, passage, json.dumps(history), json.dumps(answer)
    values = {name: each.encode() for name, each in zip(Passages.fields, texts, strict=True)}
    group = " ".join(passage.split()).encode()
    return Example(record.place, values, answer.kind, record.split, group)


def _entries(cell: Any, key: str = "text") -> list[dict[str, Any]]:
    """A list of objects, which Hugging Face keeps as an object of lists. A text goes in `key`."""
    if isinstance(cell, dict):
        lists = [each if isinstance(each, list) else [each] for each in cell.values()]
        return [dict(zip(cell, row, strict=True)) for row in zip_longest(*lists, fillvalue="")]
    every = cell if isinstance(cell, list) else [cell]
    return [each if isinstance(each, dict) else {key: each} for each in every]


def _are_paragraphs(cell: Cell) -> bool:
    return all(each.keys() >= {"context", "qas"} for each in _entries(cell))


def _given(cells: dict[str, Cell], passage: str) -> list[tuple[str, int | None]]:
    cell = cells["answer"]
    if isinstance(cell, str) and (cell.strip() not in passage or cell.strip() == "[]"):
        cell = structured(cell)
    starts = _entries(structured(cells.get("start", "")), "answer_start")
    given = []
    for answer, beside in zip_longest(_entries(cell), starts, fillvalue=dict[str, Any]()):
        if answer and "text" not in answer:
            raise WrongShape(f"has no `text`: {quoted(answer)}")
        start = (beside | answer).get("answer_start", answer.get("start"))
        given.append((text_of(answer.get("text", "")), whole_number(start)))
    return given


def _turns(record: Record) -> list[list[dict[str, Any]]]:
    """Each turn's question and answers, if the record is a conversation."""
    questions, answers = (structured(record.cells[role]) for role in ("question", "answer"))
    if isinstance(questions, str):
        return []
    more = record.cells.get("more_answers")
    lists = [questions, answers, *(more.values() if isinstance(more, dict) else ())]
    asked, *answered = (_entries(each, "input_text") for each in lists)
    return [[*turn] for turn in zip_longest(asked, *answered, fillvalue={})]
