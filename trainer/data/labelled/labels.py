"""What a label cell may hold: one class. Measurements and several labels are refused by name."""

import ast
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from hubtune.errors import ErrorCode, Refusal
from hubtune.tables.cells import WrongShape, text_of
from hubtune.tables.names import is_number
from hubtune.tables.table import Cell
from hubtune.wording import listed, quoted

from ..checks import is_name

_PRINTED_LIST = re.compile(r"""\[\s*(|'[^'\\]*'|"[^"\\]*"|-?[1-9]?\d{1,9})\s*\]""")
"""Of at most one item, as pandas writes a column of lists to a CSV file."""


def several_labels(what: str, hint: str, param: str = "columns.label") -> Refusal:
    message = f"{what}. That is several labels for each example, and a classifier learns one."
    return Refusal(ErrorCode.INVALID_LABELS, message, param=param, hint=hint)


def label_of(cell: Cell, place: str) -> str | None:
    """None for an empty list, which says that the example has no class."""
    if isinstance(cell, str) and cell.startswith("[") and _PRINTED_LIST.fullmatch(cell):
        with suppress(SyntaxError, ValueError):
            cell = [str(each) for each in ast.literal_eval(cell)]
    if isinstance(cell, list) and all(isinstance(each, str) for each in cell):
        if len(set(cell)) > 1:
            what = f"The label of {place} is a list: {listed(map(quoted, cell))}"
            raise several_labels(what, "Keep one label in each row, or set `columns.label`.")
        if not cell:
            return None
        cell = cell[0]
    if isinstance(cell, list | dict):
        raise WrongShape(f"holds a nested value, not a name: {quoted(cell)}")
    if not is_name(label := text_of(cell)):
        raise WrongShape("is too long for a name, or holds NUL")
    # An accent stored apart from its letter is the same label to every reader.
    return unicodedata.normalize("NFC", label)


def check_labels_are_classes(labels: Sequence[str], examples: int, column: str) -> None:
    hint = "Set `columns.label` to another column, or set `task` to train on each value as a class."
    numbers = [float(label.replace(",", ".")) for label in labels if is_number(label)]
    if len(numbers) < 0.9 * len(labels):  # Measurements often have an "NA" among them.
        known = set(labels)
        if lists := [quoted(label) for label in labels if _is_list(label, known)]:
            what = f"The label column {column} holds lists: {listed(lists, 3)}"
            raise several_labels(what, hint, "task")
        return
    mostly_distinct = len(labels) * 2 > examples
    if all(number.is_integer() for number in numbers):
        continuous = mostly_distinct and len(labels) > 20
    else:
        continuous = mostly_distinct or len(labels) > 10
    if continuous:
        raise Refusal(
            ErrorCode.INVALID_LABELS,
            f"The label column {column} looks continuous: {listed(map(quoted, labels), 3)}. "
            "A classifier learns one class for each example.",
            param="task",
            hint=hint,
        )


def _is_list(label: str, known: set[str]) -> bool:
    if re.fullmatch(r"\[(|\s*['\"\d].*|.*,.*)\]", label.strip(), re.DOTALL):
        return True
    parts = [part.strip() for part in re.split("[,;|#]", label)]
    return len(parts) > 1 and known.issuperset(parts)
