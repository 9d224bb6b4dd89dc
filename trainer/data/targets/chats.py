"""Recognises a table of conversations, which must not be trained on as plain text."""

from collections.abc import Iterable

from hubtune.errors import ErrorCode, Refusal
from hubtune.tables.table import Cell, Table

from ..columns import Column

_ANSWERERS = ("assistant", "gpt", "model", "bot")


def _speaker(turn: object) -> object:
    return turn.get("role", turn.get("from")) if isinstance(turn, dict) else None


def _is_chat(cell: Cell) -> bool:
    """It holds both sides, and ends with the answer."""
    speakers = [*map(_speaker, cell)] if isinstance(cell, list) else []
    return len(speakers) > 1 and all(speakers) and speakers[-1] in _ANSWERERS


def refuse_chats(table: Table, columns: Iterable[Column]) -> None:
    if any(map(_is_chat, table.sample)):
        raise _refusal(table, "each row is a list of messages")
    for column in columns:
        if any(map(_is_chat, column.values)):
            raise _refusal(table, f"{column} holds lists of messages")


def refuse_earlier_turns(table: Table, columns: Iterable[Column]) -> None:
    """As Alpaca's format keeps them."""
    filled = {column.plain_name: column for column in columns if column.values}
    for name in ("history", "system") if "instruction" in filled else ():
        if name in filled:
            raise _refusal(table, f"{filled[name]} holds earlier turns")


def _refusal(table: Table, why: str) -> Refusal:
    return table.file.refusal(
        f"holds chats: {why}. Chats cannot be trained on yet",
        "Give each row a prompt and its completion, or name those columns in `columns.source` and "
        "`columns.target`.",
        ErrorCode.UNSUPPORTED_TASK,
    )
