"""Cells as text."""

from collections.abc import Iterable


def joined(cells: Iterable[object]) -> bytes:
    text = " ".join([part for cell in cells if (part := text_of(cell).strip())])
    return text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace")


def text_of(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list):
        return " ".join(str(part).strip() for part in cell if part is not None)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
