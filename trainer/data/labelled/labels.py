"""What a label cell may hold: a name, a list of names, or one of a row's 0/1 flags."""

import re
import unicodedata
from collections.abc import Iterable

from hubtune.errors import ErrorCode, Refusal
from hubtune.tables.cells import WrongShape, text_of
from hubtune.tables.literals import structured
from hubtune.tables.table import Cell
from hubtune.wording import listed, quoted

from ..checks import is_name

MOST_LABELS = 10_000
"""Of a job with several labels, which scores every one of them for every example."""
YES = frozenset({"1", "1.0", "1,0", "true", "yes", "y", "x"})
NO = frozenset({"0", "0.0", "0,0", "false", "no", "n"})

_ITEM = "\0"
"""Starts each item of a list that is kept as one string. No name holds it."""
_PRINTED_SET = re.compile(r"""[({](\s*['"].*)[)}]""", re.DOTALL)
_BARE_LIST = re.compile(r"\[([^\[\]]*,[^\[\]]*)\]")


def packed(names: Iterable[str]) -> str:
    return _ITEM + _ITEM.join(names)


def is_packed(label: str) -> bool:
    return label.startswith(_ITEM)


def written_label(cell: Cell) -> str:
    """The cell as one string, before it is known what the column holds."""
    if isinstance(cell, list) and all(isinstance(each, str) for each in cell):
        return packed(map(written_label, cell))
    if isinstance(cell, list | dict):
        raise WrongShape(f"holds a nested value, not a name: {quoted(cell)}")
    if "\0" in (label := text_of(cell)):
        raise WrongShape("holds NUL")
    # An accent stored apart from its letter is the same label to every reader.
    return unicodedata.normalize("NFC", label)


def items_of(label: str) -> list[str] | None:
    """Of a list, also as Python, NumPy or JSON prints it. None for anything else."""
    if is_packed(label):
        return label[1:].split(_ITEM) if label[1:] else []
    if not (text := label.strip()).startswith(("[", "(", "{")):
        return None
    if printed := _PRINTED_SET.fullmatch(text):
        text = f"[{printed[1]}]"
    if isinstance(items := structured(text), list) and all(isinstance(one, str) for one in items):
        return items
    return bare[1].split(",") if (bare := _BARE_LIST.fullmatch(text)) else None


def class_of(cell: Cell, place: str) -> str | None:
    """None for an empty list, which says that the example has no class."""
    label = written_label(cell)
    if (items := items_of(label)) == []:
        return None
    if items and len(set(items) if is_packed(label) else items) == 1:
        label = items[0]
    elif items and is_packed(label):
        raise Refusal(
            ErrorCode.INVALID_LABELS,
            f"The label of {place} is a list: {listed(map(quoted, items))}. That is several "
            "labels for one example, and `multi_label` is false.",
            param="multi_label",
            hint="Leave `multi_label` out, or keep one label in each row.",
        )
    if not is_name(label):
        raise WrongShape("is too long for a name, or holds NUL")
    return label


def flag_word(cell: Cell) -> str:
    return str(cell).strip().lower()
