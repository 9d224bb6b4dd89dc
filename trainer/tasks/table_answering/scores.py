"""The share of questions answered rightly, when each follow-up is given the model's own answer."""

from collections.abc import Sequence

from hubtune.reports import Evaluation, WrongAnswer

from ...data.examples import Split
from ...data.table_questions.answers import Answer, Cells, number_in, plain
from ...exports.export import Scored
from ..labelling.asking import Answered, Ask, Tally, worst_rows
from ..labelling.codec import Prediction
from .codec import Question, TableCodec

CELLS_SHOWN = 600
CELL_CHARACTERS_SHOWN = 200


def in_turns(ask: Ask, questions: Sequence[Question]) -> list[Answered]:
    """Answers each one's `earlier` questions first. Turns that several share are asked once."""
    found: dict[int, Answered] = {}
    previous = [each.previous for each in questions]
    for turn in range(max(len(each.earlier) for each in questions) + 1):
        waiting = [at for at, each in enumerate(questions) if len(each.earlier) >= turn]
        asked: list[Question] = []
        numbers: dict[int, int] = {}
        shared: dict[object, int] = {}
        # Those that end here come first, because only they have an answer to give a loss.
        for at in sorted(waiting, key=lambda at: len(questions[at].earlier)):
            own = questions[at]
            text = (*own.earlier, own.text)[turn]
            key = id(own.grid), text, *previous[at]
            if len(own.earlier) == turn or key not in shared:
                shared[key] = len(asked)
                asked.append(own._replace(text=text, previous=previous[at]))
            numbers[at] = shared[key]
        answers = ask(asked)
        for at, number in numbers.items():
            found[at], previous[at] = answers[number], _cells(answers[number].prediction)
    return [found[at] for at in range(len(questions))]


def _cells(prediction: Prediction) -> Cells:
    return [(row, column) for row, column in prediction["cells"]]


def is_right(prediction: Prediction, question: Question) -> bool:
    """By the very cells, as SQA is scored, where the data names them. Otherwise by their texts."""
    answer, cells = question.answer, _cells(prediction)
    if prediction["aggregation"] != "none":
        number = number_in(prediction["answer"])
        return number is not None and answer.agrees_with(number)
    if answer.is_placed:
        return cells == answer.cells
    picked = {plain(question.grid[row + 1][column]) for row, column in cells}
    return picked == {*map(plain, answer.texts)}


def score(ask: Ask, split: Split, classes: Sequence[str]) -> Scored:
    found: dict[int, Answered] = {}
    errors: dict[int, tuple[float, ...]] = {}
    tally = Tally(split, _accuracy, "answer", together="input_table")
    for rows, questions in TableCodec.chunks(split):
        answers = in_turns(ask, [each._replace(previous=[]) for each in questions])
        for row, question, answered in zip(rows.tolist(), questions, answers, strict=True):
            found[row], prediction = answered, answered.prediction
            right = is_right(prediction, question)
            errors[row] = not right, prediction["score"]
            tally.add(row, answered, right, 1)
    worst = worst_rows(errors)
    shown = zip(worst, split.read("origin", worst), TableCodec.read(split, worst), strict=True)
    wrong = [_shown(origin, question, found[row].prediction) for row, origin, question in shown]
    return Scored(tally.metrics(), Evaluation(wrong_answers=wrong), replicates=tally.replicates)


def _accuracy(right: float, questions: float) -> dict[str, float]:
    return {"accuracy": right / questions}


def _shown(origin: bytes, question: Question, prediction: Prediction) -> WrongAnswer:
    answer: Answer = question.answer
    header, *body = ([cell[:CELL_CHARACTERS_SHOWN] for cell in row] for row in question.grid)
    marked = [row for row, _ in [*_cells(prediction), *answer.likeliest_cells]]
    kept = sorted([*dict.fromkeys([*marked, *range(len(body))])][: CELLS_SHOWN // len(header) + 1])
    moved = {row: at for at, row in enumerate(kept)}

    def among_kept(cells: Cells) -> list[list[int]]:
        return [[moved[row], column] for row, column in cells if row in moved]

    return WrongAnswer(
        item=origin.decode(errors="replace"),
        instance={
            "question": question.text,
            "table": {"header": header, "rows": [body[row] for row in kept]},
            "history": [{"question": each} for each in question.earlier],
        },
        expected=[{"answer": ", ".join(answer.texts), "cells": among_kept(answer.likeliest_cells)}],
        prediction=prediction | {"cells": among_kept(_cells(prediction))},
        is_excerpt=len(kept) < len(body),
    )
