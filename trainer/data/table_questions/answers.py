"""A table's answers: cells that are named or found by their text, or a number to work out."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from hubtune.tables.asked import MAX_CELLS, Grid
from hubtune.tables.cells import WrongShape
from hubtune.tables.literals import structured
from hubtune.wording import quoted

from ..records import whole_number

Cells = list[tuple[int, int]]
"""Rows and columns, from 0 and below the header."""

THOUSANDS_GAP = "[ '\u00a0\u2009\u202f]"
NUMBER = "|".join(
    [
        r"\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?\b",
        r"\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,}\b",
        rf"\d{{1,3}}(?:{THOUSANDS_GAP}\d{{3}})+(?:\.\d+|,\d\d?)?\b",
        r"\d(?:\.\d+)?[eE][-+][0-2]?\d\b|\d+,\d\d?\b|\d*\.\d+|\d+",
    ]
)
"""RE2 reads it too. A comma before three digits parts thousands; any other is a decimal point."""
DECIMAL_COMMA = r"[\d.]+,\d\d?|\d+\.[\d.]+,\d+|\d+\.\d+\.[\d.]+"
"""Also where dots alone part the thousands."""
MINUS = "[-\u2212\u2013]"
_ONLY_NUMBER = re.compile(rf"({MINUS}?)[$€£+]?({NUMBER})\s*%?", re.ASCII)


class Answer(NamedTuple):
    texts: list[str]
    cells: Cells = []  # noqa: RUF012
    """Where several columns have the texts, it has the cells of each."""
    unsure: Cells = []  # noqa: RUF012
    """They have a text of the answer, and there are more of them than the answer has."""
    is_placed: bool = False
    """The data named the cells."""

    @property
    def number(self) -> float | None:
        """That a count, sum or average may come to."""
        return None if self.is_placed or len(self.texts) != 1 else number_in(self.texts[0])

    @property
    def likeliest_cells(self) -> Cells:
        every = sorted([*self.cells, *self.unsure])
        return every if self.is_placed else [at for at in every if at[1] == every[0][1]]

    def agrees_with(self, number: float) -> bool:
        """To as many decimals as the answer has, as an average is usually rounded."""
        if (own := self.number) is None:
            return False
        decimals = len(re.sub(r"^[^.]*\.?|.*[eE].*", "", _digits(self.texts[0])))
        return math.isclose(number, own, abs_tol=0.501 * 10**-decimals if decimals else 0)


def _digits(text: str) -> str:
    """The number that is all of the text, as Python spells it."""
    if len(text) > 30 or not (found := _ONLY_NUMBER.fullmatch(text.strip())):
        return ""
    digits = re.sub(THOUSANDS_GAP, "", found[2])
    if re.fullmatch(DECIMAL_COMMA, digits):
        digits = digits.replace(".", "").replace(",", ".")
    return "-" * bool(found[1]) + digits.replace(",", "")


def number_in(text: str) -> float | None:
    return float(digits) if (digits := _digits(text)) else None


@lru_cache(MAX_CELLS)  # A table comes again with each of its questions.
def plain(text: str) -> str | float:
    """Equal for two spellings of one answer."""
    if (number := number_in(text)) is not None:
        return number
    letters = unicodedata.normalize("NFKD", text.casefold())
    return " ".join(re.sub("[\u0300-\u036f]", "", letters).split()).strip("\"'. ")


def cells_of(named: object, grid: Grid) -> Cells:
    """From pairs, SQA's "(row, column)" texts, or a list of rows beside a list of columns."""
    if isinstance(named, str):
        named = structured(named) or []
    if isinstance(named, dict):
        rows, columns = named.get("row_index"), named.get("column_index")
        if isinstance(rows, list) and isinstance(columns, list):
            named = [*zip_longest(rows, columns)]
    if not isinstance(named, list):
        raise WrongShape(f"are not a list of [row, column] pairs: {quoted(named)}")
    cells = set()
    for pair in named:
        parts = pair.strip("()[] ").split(",") if isinstance(pair, str) else pair
        match [*map(whole_number, parts)] if isinstance(parts, Sequence) else None:
            case [-1, -1]:  # TAPAS's files have it where only the text is known.
                return []
            case [int(row), int(column)] if 0 <= row < len(grid) - 1 and 0 <= column < len(grid[0]):
                cells.add((row, column))
            case _:
                raise WrongShape(f"have {quoted(pair)}, which is no row and column of the table")
    return sorted(cells)


def at_cells(cells: Cells, texts: list[str], grid: Grid) -> Answer:
    own = [grid[row + 1][column] for row, column in cells]
    given, numbers = Answer(texts), [number_in(each) or 0 for each in own]
    results = len(own), sum(numbers), sum(numbers) / len(own)
    if {*map(plain, texts)} != {*map(plain, own)} and any(map(given.agrees_with, results)):
        return given  # The cells are what the answer is worked out from.
    return Answer(own, cells, is_placed=True)


def matched(texts: list[str], grid: Grid) -> Answer:
    """One text may also be several, with commas, semicolons or bars between them."""
    columns = [[*map(plain, column)] for column in zip(*grid[1:], strict=True)]
    parted = (texts[0].split(each) for each in ("|", ";", ", ", "\n") if len(texts) == 1)
    for reading in (texts, *parted):
        wanted, sure, unsure = Counter(map(plain, reading)), Cells(), Cells()
        for at, column in enumerate(columns):
            has = Counter(column)
            for row, cell in enumerate(column if has.keys() >= wanted.keys() else ()):
                if cell in wanted:
                    (sure if has[cell] <= wanted[cell] else unsure).append((row, at))
        if sure or unsure:
            return Answer([each.strip() for each in reading], sure, unsure)
    return Answer(texts)


def answer_texts(cell: object, grid: Grid) -> list[str]:
    """A list is the several parts of one answer."""
    if isinstance(cell, str) and not any(cell.strip() in row for row in grid):
        cell = structured(cell)
    parts = cell if isinstance(cell, list) else [cell]
    if any(isinstance(each, list | dict | bytes) for each in parts):
        raise WrongShape(f"is not a text or a list of texts: {quoted(cell)}")
    return [text for each in parts if each is not None and (text := str(each).strip())]
