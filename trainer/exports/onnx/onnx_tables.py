"""For `onnx_model.py`: a question on a table as the graph's inputs, and its logits as an answer.

Each token gets its cell's place in the table, and hints such as the cell's rank in its column.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Cells = list[list[int]]

YEAR = 10_000
"""A date's value reads as its year, month and day in a row."""
MOST_PLACES = 255
CELL_LIMITS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128)
OPERATIONS = ("none", "sum", "average", "count")
_UNSPACED = "[\u3005\u3007\u3041-\u309f\u30a1-\u30fa\u3400-\u9fff\U00020000-\U000323af]"


class Value(NamedTuple):
    value: float
    is_number: bool
    is_date: bool
    may_swap: bool


class Tables:
    def __init__(self, about: dict[str, Any], ids: Callable[[str], list[int]], run: Any) -> None:
        self._about, self._ids, self._run = about, ids, run
        self._patterns: dict[str, str] = about["patterns"]

    def answer(self, asked: dict[str, Any]) -> dict[str, Any]:
        """An earlier turn that has neither `cells` nor an `answer` gets the model's own."""
        header, rows = asked["table"]["header"], asked["table"]["rows"]
        lines = [[*map(_text_of, row[: len(header)])] for row in (header, *rows)]
        grid = np.array([row + [""] * (len(header) - len(row)) for row in lines], object)
        filled = np.argwhere(grid != "").max(axis=0) + 1
        grid = grid[: filled[0], : filled[1]]
        previous: Cells = []
        for turn in asked.get("history") or []:
            if turn.get("cells") in (None, "") and turn.get("answer") in (None, ""):
                previous = self._turn(turn["question"], grid, previous)["cells"]
            else:
                previous = turn.get("cells") or self._holding(turn.get("answer"), grid[1:])
        return self._turn(asked["question"], grid, previous)

    def _holding(self, answer: Any, body: Array) -> Cells:
        """In the first column that has every part of the answer."""

        def plain(text: str) -> Any:
            only = rf"{self._patterns['minus']}?[$€£+]?(?:{self._patterns['number']})\s*%?"
            if re.fullmatch(only, text.strip(), re.ASCII):
                return self._value(text.strip()).value
            letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
            return " ".join(letters.split()).strip("\"'. ")

        with suppress(TypeError, ValueError):
            answer = listed if isinstance(listed := json.loads(answer), list) else answer
        texts = [*filter(None, map(_text_of, answer if isinstance(answer, list) else [answer]))]
        parted = [texts[0].split(each) for each in ("|", ";", ", ", "\n") if len(texts) == 1]
        for wanted in ({*map(plain, reading)} for reading in (texts, *parted)):
            found = [
                [row, at]
                for at, column in enumerate([*map(plain, each)] for each in body.T)
                for row, cell in enumerate(column)
                if cell in wanted and wanted <= {*column}
            ]
            if found:
                return [each for each in found if each[1] == min(found)[1]]
        return []

    def _turn(self, question: str, grid: Array, previous: Cells) -> dict[str, Any]:
        question = question.strip().replace("\r\n", "\n").replace("\r", "\n")
        layout, width = [*self._about["layout"]], self._about["max_length"]
        while layout[-1][0] is None:
            layout.pop()
        whole = self._ids(question)
        asked = whole[: width // 4]
        tokens = {text: self._ids(text)[: CELL_LIMITS[-1]] for text in grid.flat}
        blank = {x for x in tokens if not tokens[x] or re.fullmatch(r"(?i)n/a|\?|nan", x)}
        tokens |= {text: [self._about["empty"]] for text in blank}
        own = Value(*np.vectorize(self._value, [float, bool, bool, bool])(grid[1:]))
        is_filled = np.vectorize(lambda text: text not in blank, [bool])(grid[1:])
        hints, fit = self._hints(question, grid, _by_column(own, is_filled), previous)
        room = width - sum(part[0] is None for part in layout) - len(asked)
        taken = _fitted(np.vectorize(lambda text: len(tokens[text]), [int])(grid), fit, room)

        cells, rows = np.argwhere(taken), np.cumsum(taken.any(axis=1)) - 1
        of_table = [
            {name: each[row, column] for name, each in hints.items()}
            | {"input_ids": id_, "place_in_cell": at, "column": column + 1, "row": rows[row]}
            for row, column in cells
            for at, id_ in enumerate(tokens[grid[row, column]][: taken[row, column]])
        ]
        segments = [{"input_ids": x, "previous_row": bool(previous)} for x in asked], of_table
        window = [
            each | {"token_type_ids": kind, "attention_mask": 1}
            for segment, id_, kind in layout
            for each in ([{"input_ids": id_}] if segment is None else segments[segment])
        ]
        names = {name for each in window for name in each}
        inputs = {name: np.array([[x.get(name, 0) for x in window]], np.int64) for name in names}
        logits = self._run(inputs)["logits"][0].astype(np.float64)
        edges = [*accumulate(taken[taken > 0], initial=len(window) - len(of_table))]
        means = np.zeros((*grid.shape, 4))
        means[taken > 0] = np.add.reduceat(logits[:, :4], edges[:-1]) / np.diff(edges)[:, None]
        is_cut = asked != whole or not taken.all()
        answer: dict[str, Any] = _likeliest(means, taken > 0, logits[0, 4:], grid, own)
        return answer | ({"truncated": True} if is_cut else {})

    def _value(self, text: str) -> Value:
        """Its date or, failing that, its first duration or number."""
        patterns = self._patterns
        text = "".join(x.lower() if x.isascii() else "\1" if x.isalpha() else x for x in text[:100])

        def found(pattern: str) -> list[str]:
            match = re.search(pattern, text, re.ASCII | re.DOTALL)
            return [each or "" for each in match.groups()] if match else [""] * 3

        def matches(pattern: str) -> bool:
            return re.fullmatch(pattern, text, re.ASCII | re.DOTALL) is not None

        def number(digits: str) -> float:
            return float(f"0{digits}")

        signed = found(rf"(?:^|[^a-z\x01\d.,])({patterns['number']})")[0]
        digits = re.sub(patterns["thousands_gap"], "", signed)
        digits *= len(digits) <= 30
        if re.fullmatch(patterns["decimal_comma"], digits):
            digits = digits.replace(".", "").replace(",", ".")
        amount = number(digits.replace(",", ""))
        if (clock := found(patterns["clock"]))[2]:
            amount = 3600 * number(clock[0]) + 60 * number(clock[1]) + number(clock[2])
        amount *= -1 if matches(patterns["negative"]) or matches(patterns["loss"]) else 1

        named = found(rf"\b({patterns['month']})\b")[0][:3]
        month = [each[:3] for each in patterns["month"].split("|")].index(named) + 1 if named else 0
        year, day = (number(found(patterns[name])[0]) for name in ("year", "day"))
        is_date = month > 0 and (matches(rf"({patterns['month']})\.?") or year + day > 0)
        date = year * YEAR + is_date * (100 * month + day)
        for name, units in (("year_first", (YEAR, 100, 1)), ("year_last", (100, 1, YEAR))):
            if whole := float(np.dot(units, [*map(number, found(patterns[name]))])):
                date, is_date = whole, True
        may_swap = matches(f"{patterns['year_last']}.*")
        return Value(date if is_date else amount, bool(digits) and not is_date, is_date, may_swap)

    def _relations(self, question: str, cells: Any) -> Array:
        """The sum of 1 if a number of the question equals the cell's, 2 if less, 4 if greater."""
        numbers, spelt = [], self._about["number_words"]
        for word in re.findall(r"\S+", question, re.ASCII):
            bare = "".join(x for x in word.lower() if unicodedata.category(x)[0] != "P")
            if bare in spelt or self._value(word).is_number:
                numbers.append(spelt.index(bare) if bare in spelt else self._value(word).value)
        asked = np.array(numbers[:4], float)
        own = np.where(cells.is_date, cells.value // YEAR, cells.value)[..., None]
        compared = cells.is_number[..., None] | cells.is_date[..., None] & (asked >= 1000) & (
            own > 0
        )
        holds = (asked == own, asked < own, asked > own)
        return np.asarray(sum(2**at * (compared & x).any(-1) for at, x in enumerate(holds)))

    def _hints(
        self, question: str, grid: Array, values: Any, cells: Cells
    ) -> tuple[dict[str, Array], Array]:
        """Each cell's, the header's included; and how well each row fits the question."""
        asked = {*_stems(question)}

        def repeats(text: str) -> tuple[int, int]:
            sizes = Counter[bool]()
            for stem in _stems(text):
                sizes[stem in asked] += len(stem.encode())
            return sizes[True], sizes.total()

        repeated, whole = np.vectorize(repeats, [int, int])(grid)
        levels = (repeated > 0) * (1 + (2 * repeated >= whole) + (repeated == whole))
        fit = np.float32(repeated**2 / np.maximum(whole, 1))[1:].sum(axis=1, keepdims=True)  # type: ignore[index]
        previous = np.zeros(grid[1:].shape, int)
        for row, column in cells:
            previous[row : row + 1, column : column + 1] = 1
        has_value, in_previous = values.is_number | values.is_date, previous.max(1, keepdims=True)
        # A follow-up is usually about the rows of the last answer.
        is_candidate = in_previous == previous.max()
        rank, inverse_rank = _ranks(values.value, has_value)
        least, greatest = (each == 1 for each in _ranks(values.value, has_value & is_candidate))
        first, last = (
            is_candidate & (is_candidate[::way].cumsum(axis=0)[::way] == 1) for way in (1, -1)
        )
        row_match = levels[1:].max(axis=1, keepdims=True)
        of_body = {
            "previous": previous,
            "rank": np.minimum(rank, MOST_PLACES),
            "inverse_rank": np.minimum(inverse_rank, MOST_PLACES),
            "relation": self._relations(question, values),
            "row_match": row_match,
            "row_standing": (row_match.max() >= 2) * (1 + (fit == fit.max())),
            "previous_row": previous.max() + in_previous,
            "extreme": least + 2 * greatest,
            "edge": first + 2 * last,
        }
        hints = {name: np.pad(each, [(1, 0), (0, 0)]) for name, each in of_body.items()} | {
            "match": levels,
            "header_match": levels[0],
            "column_match": levels[1:].max(axis=0),
            "previous_column": previous.max(axis=0),
        }
        stands_out = (least | greatest | first | last).any(axis=1, keepdims=True)
        fit = fit + (2 * in_previous + stands_out).astype(np.float32)
        return {name: np.broadcast_to(x, grid.shape) for name, x in hints.items()}, fit[:, 0]


def _text_of(cell: Any) -> str:
    return cell.strip() if isinstance(cell, str) else "" if cell is None else json.dumps(cell)


def _stems(text: str) -> list[str]:
    """Each word's start, so that "winners" meets "winner"."""
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", text).casefold())
    text = re.sub("[\u00ad\u0300-\u036f\u200b-\u200f\ufe00-\ufe0f\ufeff]", "", text)
    text = re.sub(r"([0-9]),([0-9]{3})", r"\1\2", text)
    text = "".join(x if unicodedata.category(x)[0] in "LNM" else " " for x in text)
    text = re.sub(r"([^\W\d_]{6})[^\W\d_]+", r"\1", re.sub(_UNSPACED, r" \g<0> ", text))
    return re.sub(r"([^\W\d_]{3})s( |$)", r"\1 ", text).split()


def _by_column(cells: Any, is_filled: Array) -> Any:
    """It leaves each column one kind of value, or none."""
    of_dates = cells.is_date.sum(axis=0) > cells.is_number.sum(axis=0)
    is_year = of_dates & cells.is_number & (cells.value >= 1000) & (cells.value < 3000)
    is_date, is_number = of_dates & (cells.is_date | is_year), ~of_dates & cells.is_number
    enough = np.float32(0.7) * is_filled.sum(axis=0, dtype=np.float32)
    is_ranked = (is_date | is_number).sum(axis=0) >= enough
    values = np.where(is_year, cells.value * YEAR, cells.value)
    month, day = values // 100 % 100, values % 100
    is_day_first = cells.may_swap & (cells.may_swap & (month > 12)).any(axis=0)
    values = np.where(is_day_first, values + 99 * (day - month), values)
    return cells._replace(
        value=values, is_number=is_number & is_ranked, is_date=is_date & is_ranked
    )


def _ranks(values: Array, counted: Array) -> tuple[Array, Array]:
    """In each column from 1, the smallest first and then the largest first. Equals share one."""
    rising = np.zeros(values.shape, int)
    for at, (column, marks) in enumerate(zip(values.T, counted.T, strict=True)):
        rising[marks, at] = 1 + np.unique(column[marks], return_inverse=True)[1]
    return rising, counted * (rising.max(axis=0) + 1 - rising)


def _fitted(lengths: Array, fit: Array, room: int) -> Array:
    """The tokens to take of each cell. Long cells are cut first, then the worst-fitting rows go."""
    lengths[:, min(room // 2, MOST_PLACES) :] = 0
    fitting = [each for each in CELL_LIMITS if np.minimum(lengths, each).sum() <= room]
    is_narrow = 3 * 8 * np.count_nonzero(lengths[0]) <= room
    taken: Array = np.minimum(lengths, max(fitting, default=3 if is_narrow else 1))
    order = np.argsort(np.r_[-np.inf, -fit], kind="stable")
    fits = (taken.sum(axis=1)[order].cumsum() <= room) & (np.arange(len(order)) <= MOST_PLACES)
    taken[order[~fits]] = 0
    return taken


def _likeliest(means: Array, is_kept: Array, operations: Array, grid: Array, own: Any) -> Any:
    """`means` are each cell's logits: for itself, its column, its row, and as a header."""
    width = is_kept[0].sum()
    columns = means[..., 1].sum(axis=0)[:width] / is_kept.sum(axis=0)[:width] + means[0, :width, 3]
    column, operation = int(columns.argmax()), int(operations.argmax())
    logits = (means[:, column, 0] + means[..., 2].sum(axis=1) / np.sqrt(width))[1:]
    offered, is_number = is_kept[1:, column], own.is_number[:, column]
    if OPERATIONS[operation] in ("sum", "average"):
        operation *= bool((offered & is_number).any())
        offered = offered & is_number if operation else offered
    picked, name = offered & (logits > 0), OPERATIONS[operation]
    if name != "count" and offered.any():
        picked[np.where(offered, logits, -np.inf).argmax()] = True
    log = -np.logaddexp(0, np.where(picked, -logits, logits))[offered].sum()
    log += columns.max() - np.logaddexp.reduce(columns)
    log += operations[operation] - np.logaddexp.reduce(operations)
    count, total = picked.sum(), own.value[:, column][picked].sum()
    result = {"sum": total, "average": total / max(count, 1), "count": count}.get(name)
    texts = ", ".join(filter(None, grid[1:, column][picked]))
    return {
        "answer": texts if result is None else re.sub(r"\.?0*$", "", f"{result:.6f}", count=1),
        "cells": [[row, column] for row in np.flatnonzero(picked).tolist()],
        "aggregation": name,
        "score": float(np.exp(log)),
    }
