"""Questions on tables as windows, and windows' logits as cells and an answer."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from hubtune.tables.asked import Grid

from ...data.examples import Split
from ...data.table_questions.answers import Answer, Cells
from ...models.model import Tensors
from ...training.batches import Rows
from ...weights import Arrays
from ..labelling.codec import TOKEN_COLUMNS, Codec, Prediction
from .choices import AVERAGE, COUNT, NONE, OPERATIONS, PERHAPS_PICKED, PICKED, Choices
from .encoding import HINTS, PLACES, empty_token, encode
from .numbers import NUMBER_WORDS, PATTERNS

_BYTES_A_CELL = 8


class Question(NamedTuple):
    text: str
    grid: Grid
    previous: Cells
    """The last answer that is known."""
    earlier: tuple[str, ...] = ()
    answer: Answer = Answer([])


_HARD_QUESTION = Question(
    "Which of the two cafés took over 1,200 after 2019?",
    [
        ["Café", "Opened", "Takings", "Time"],
        ["Züm 世界", "13/04/2020", "(1,234.50)", "1:02:03"],
        ["", "March 3rd, 2019", "$1 200", "n/a"],
        ["Cafés Bo", "2021-01-02", "-3,5", "59:59.5"],
    ],
    [],
    ("Which are open?",),
)


def _pairs(cells: list[list[int]]) -> Cells:
    return [(row, column) for row, column in cells]


def stored_answer(texts: list[str], cells: Any, unsure: Any, is_placed: bool) -> Answer:
    """From JSON, which has no tuples."""
    return Answer(texts, _pairs(cells), _pairs(unsure), is_placed)


class TableCodec(Codec[Question]):
    inputs: ClassVar[dict[str, tf.TensorSpec]] = {
        "question": tf.TensorSpec([None], tf.string, "question"),
        "table": tf.TensorSpec([None] * 3, tf.string, "table"),
        "previous": tf.TensorSpec([None] * 3, tf.bool, "previous"),
    }
    columns: ClassVar[dict[str, type[np.generic]]] = {
        **TOKEN_COLUMNS,
        **dict.fromkeys(("place_in_cell", *PLACES, *HINTS, "picked"), np.uint8),
        **dict.fromkeys(("value", "amount"), np.float32),
        **dict.fromkeys(("is_number", "has_amount"), np.bool_),
    }
    bulk = "input_table"
    further_inputs = ("place_in_cell", *PLACES, *HINTS)

    @staticmethod
    def read(split: Split, rows: Rows) -> list[Question]:
        tables = split.read("input_table", rows)
        grids = {each: json.loads(each) for each in {*tables}}
        parts = (
            map(json.loads, split.read(n, rows)) for n in ("previous", "input_history", "answer")
        )
        return [
            Question(
                text.decode(),
                grids[table],
                _pairs(previous),
                tuple(earlier),
                stored_answer(*answer),
            )
            for text, table, previous, earlier, answer in zip(
                split.read("input", rows), tables, *parts, strict=True
            )
        ]

    @staticmethod
    def extent(example: Question) -> tuple[int, ...]:
        return len(example.grid), len(example.grid[0]), _BYTES_A_CELL

    @staticmethod
    def values(examples: Sequence[Question]) -> dict[str, Any]:
        height, width, _ = np.max([*map(TableCodec.extent, examples)], axis=0)
        tables = np.full([len(examples), height, width], "", object)
        previous = np.zeros([len(examples), height - 1, width], bool)
        for at, each in enumerate(examples):
            tables[at, : len(each.grid), : len(each.grid[0])] = each.grid
            for row, column in each.previous:
                previous[at, row, column] = True
        return {"question": [each.text for each in examples], "table": tables, "previous": previous}

    @staticmethod
    def instances(examples: Sequence[Question]) -> list[Any]:
        return [
            {
                "question": each.text,
                "table": {"header": each.grid[0], "rows": each.grid[1:]},
                "history": [{"question": asked} for asked in each.earlier],
            }
            for each in [*examples, _HARD_QUESTION]
        ]

    def about(self) -> dict[str, Any]:
        empty = empty_token(self.tokenizer)
        return {"patterns": PATTERNS, "number_words": NUMBER_WORDS, "empty": empty}

    def encode(self, inputs: Tensors) -> Tensors:
        return encode(self.tokenizer, inputs, self.limits.max_length)

    def targets(self, examples: Sequence[Question], windows: Arrays, tally: Counter[str]) -> Arrays:
        shape = windows["column"].shape
        picked, amount, has_amount = np.zeros(shape, int), np.zeros(shape), np.zeros(shape, bool)
        for at, (_, grid, _, _, answer) in enumerate(examples):
            marks = np.zeros([len(grid), len(grid[0]) + 1], int)
            for cells, mark in ((answer.cells, PICKED), (answer.unsure, PERHAPS_PICKED)):
                for row, column in cells:
                    marks[row + 1, column + 1] = mark
            if answer.is_placed:
                marks[:, np.arange(marks.shape[1]) != marks.sum(axis=0).argmax()] = 0
            places = windows["table_row"][at], windows["column"][at]
            picked[at], loses_cells = marks[places], windows["loses_cells"][at]
            # A sum over rows that the model cannot see would teach it nothing true.
            has_amount[at] = answer.number is not None and not loses_cells
            amount[at] = answer.number or 0
            marks[places] = 0
            tally["question"] += int(windows["truncated"][at] and not loses_cells)
            tally["table"] += int(loses_cells)
            tally["answer"] += int(loses_cells and (marks.any() or not picked[at].any()))
        return {"picked": picked, "amount": amount, "has_amount": has_amount}

    def decode(self, inputs: Tensors, windows: Tensors, logits: tf.Tensor) -> Tensors:
        operation, picked, score = Choices(windows, logits).likeliest()
        tokens = tf.cast(tf.where(picked), tf.int32)
        owners, (rows, columns) = (
            tokens[:, 0],
            (tf.gather_nd(windows[name], tokens) - 1 for name in ("table_row", "column")),
        )
        at, body = tf.stack([owners, rows, columns], axis=1), inputs["table"][:, 1:]
        chosen = tf.gather_nd(body, at)
        filled = tf.where(chosen != "")[:, 0]
        texts = tf.strings.unsorted_segment_join(
            tf.gather(chosen, filled), tf.gather(owners, filled), tf.size(operation), separator=", "
        )
        count = tf.reduce_sum(tf.cast(picked, tf.float64), axis=1)
        total = tf.reduce_sum(tf.where(picked, windows["value"], 0), axis=1)
        result = tf.where(operation == AVERAGE, tf.math.divide_no_nan(total, count), total)
        digits = tf.strings.as_string(tf.where(operation == COUNT, count, result), precision=6)
        return {
            "answer": tf.where(
                operation == NONE,
                texts,
                tf.strings.regex_replace(digits, r"\.?0*$", "", replace_global=False),
            ),
            "cells": tf.scatter_nd(at, tf.ones_like(owners), tf.shape(body)) > 0,
            "aggregation": tf.gather(OPERATIONS, operation),
            "score": score,
            "truncated": windows["truncated"],
        }

    @staticmethod
    def predictions(outputs: Arrays) -> list[Prediction]:
        return [
            {
                "answer": outputs["answer"][at].decode(),
                "cells": np.argwhere(outputs["cells"][at]).tolist(),
                "aggregation": outputs["aggregation"][at].decode(),
                "score": float(outputs["score"][at]),
                **({"truncated": True} if is_truncated else {}),
            }
            for at, is_truncated in enumerate(outputs["truncated"])
        ]
