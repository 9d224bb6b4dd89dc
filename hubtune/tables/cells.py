"""Cells as the text that a model reads, in training and in predicting alike."""

import re
from collections.abc import Iterable
from typing import Any

from hubtune.wording import quoted

BLANK_STARTS = ((r"^[ \t\n]*\n", ""), (r"^ ([^ \t][^\n]*(?:\n[^ ]|$))", r"\1"))
"""What a text loses: blank lines, and a lone space that is no indentation. RE2 reads them too."""


class WrongShape(ValueError):
    """Its message goes on from the name of the role, as in "its text …"."""


def text_of(cell: object) -> str:
    """A list of texts is joined. So are a message's parts, and the contents of messages."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise WrongShape("holds bytes that are not text") from None
    if not isinstance(cell, list) or any(isinstance(part, list) for part in cell):
        raise WrongShape(f"holds a nested value, not text: {quoted(cell)}")
    if cell and all(isinstance(part, dict) for part in cell):
        return "\n\n".join(text_of(_inside(part)) for part in cell)
    return " ".join(filter(None, (text_of(part).strip() for part in cell)))


def _inside(part: dict[str, Any]) -> object:
    if "content" in part and not part.get("tool_calls"):
        return part["content"]
    return part["text"] if part.get("type") == "text" and "text" in part else part


def joined(cells: Iterable[object]) -> str:
    """A classifier's text."""
    text = " ".join([part for cell in cells if (part := text_of(cell).strip())])
    return text.replace("\r\n", "\n").replace("\r", "\n")


def laid_out(cells: Iterable[object]) -> str:
    """A language model's. A first line keeps its indentation, without which code would break."""
    parts = []
    for cell in cells:
        text = text_of(cell).replace("\r\n", "\n").replace("\r", "\n").rstrip()
        for pattern, replacement in BLANK_STARTS if text[:1].isspace() else ():
            text = re.sub(pattern, replacement, text, count=1)
        parts.append(text)
    return "\n\n".join(filter(None, parts))
