"""Which columns of a table hold a chat, and each row as one."""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import filterfalse, islice
from typing import Any, NamedTuple

from hubtune.chats import (
    CHAT_COLUMNS,
    Chat,
    LeftOut,
    alpaca_messages,
    before_answer,
    holds_messages,
    is_trained,
    read_chat,
    with_messages,
)
from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Columns
from hubtune.tables import names
from hubtune.tables.cells import WrongShape, laid_out
from hubtune.tables.literals import structured
from hubtune.tables.table import Cell, Table, is_blank

from ..collection import Example, Item, Skipped
from ..columns import Column, ColumnFinder, named
from ..split_column import Placer

Render = Callable[[Chat], Mapping[str, bytes]]
"""From a chat that ends with an answer to its `RENDERED_FIELDS`, or else `WrongShape`."""
RENDERED_FIELDS = ("target", "prompt", "ids", "trained", "lost_turns")
_BESIDE = {
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "tools": ("tools", "functions"),
}
_ANSWERS = ("completion", "response", "answer", "output", "target")
_CELLS_TRIED = 20


class ChatRoles(NamedTuple):
    sources: list[Column]
    """The one that holds the messages or, with a `target`, those of the last question."""
    target: Column | None
    beside: dict[str, Column]

    @property
    def used(self) -> list[Column | None]:
        return [*self.sources, self.target, *self.beside.values()]

    def as_used(self) -> dict[str, Any]:
        keys = [column.key for column in self.sources]
        own: dict[str, Any] = {"messages": keys[0]}
        if self.target:
            own = {"source": keys if len(keys) > 1 else keys[0], "target": self.target.key}
        return own | {name: column.key for name, column in self.beside.items()}

    def chat(self, cells: list[Cell]) -> Chat:
        beside = {name: cells[column.position] for name, column in self.beside.items()}
        asked = [cells[column.position] for column in self.sources]
        messages: Any = asked[0]
        if self.target:
            answer = cells[self.target.position]
            earlier = alpaca_messages("", None, beside.get("history"))[:-1]
            messages = [*earlier, *_said("user", asked), *_said("assistant", [answer])]
        return read_chat(messages, beside.get("system"), beside.get("tools"))


def _said(role: str, cells: list[Cell]) -> Any:
    if len(cells) == 1 and holds_messages(cells[0]):
        return structured(cells[0])
    if (
        role == "assistant"
        and isinstance(cells[0], list)
        and sum(isinstance(each, str) for each in cells[0]) > 1
    ):
        raise WrongShape("has several answers to its last question")
    return [{"role": role, "content": laid_out(cells)}]


def whole_chats(finder: ColumnFinder, given: Columns) -> ChatRoles | None:
    """Where one column holds both sides of each conversation."""
    if given.messages is not None:
        if given.source is not None or given.target is not None:
            raise Refusal(
                ErrorCode.INVALID_COLUMNS,
                "A chat has its own questions and answers, so it takes no source or target.",
                param="columns.messages",
                hint="Set either `columns.messages`, or `columns.source` and `columns.target`.",
            )
        found = [finder.given(given.messages, "messages")]
    elif given.target is not None:
        if _holds_whole_chats(target := finder.given(given.target, "target")):
            raise finder.refusal(f"holds whole chats in {target}, which is no target", "messages")
        return None
    elif given.source is not None:
        return None
    else:
        found = [*filter(_holds_whole_chats, finder.every)]
        # A chat may also be what a model reads, such as a `dialogue` beside its `summary`.
        has_target = any(each.plain_name in names.TARGET for each in finder.every)
        read = ("history", *names.SOURCE * has_target)
        found = named(found, CHAT_COLUMNS) or [c for c in found if c.plain_name not in read]
    if len(found) > 1:
        raise finder.refusal("has several columns of chats", "messages")
    if not found:
        return None
    beside = _beside(finder, found)
    answers = named([each for each in finder.every if each.values], _ANSWERS)
    if answers and not any(map(_has_both_sides, found[0].values[:_CELLS_TRIED])):
        return ChatRoles(found, answers[0], beside)
    return ChatRoles(found, None, {name: beside[name] for name in beside if name != "history"})


def with_earlier_turns(
    finder: ColumnFinder, sources: list[Column], target: Column
) -> ChatRoles | None:
    """A source and a target with more of the conversation, as Alpaca's format and TRL keep it."""
    beside = _beside(finder, [*sources, target])
    history = beside.get("history")
    if history and not any(isinstance(structured(each), list) for each in _tried(finder, history)):
        del beside["history"]
    # Elsewhere, `system` may say which program a ticket is about.
    is_prompt = sources[0].plain_name in ("instruction", "prompt")
    has_turns = not any(map(_has_both_sides, sources[0].values[:_CELLS_TRIED])) and any(
        holds_messages(cell) and len(structured(cell)) > 1
        for column in (*sources, target)
        for cell in column.values
    )
    is_chat = has_turns or "history" in beside or (is_prompt and "system" in beside)
    return ChatRoles(sources, target, beside) if is_chat else None


def as_chats(finder: ColumnFinder, sources: list[Column], target: Column) -> ChatRoles:
    """For a further table of a job on chats, in which no row need have earlier turns."""
    return with_earlier_turns(finder, sources, target) or ChatRoles(sources, target, {})


def _beside(finder: ColumnFinder, taken: list[Column]) -> dict[str, Column]:
    positions = {column.position for column in taken}
    wanted = {name for usual in _BESIDE.values() for name in usual}
    free = [
        each
        for each in finder.every
        if each.position not in positions and each.plain_name in wanted and _tried(finder, each)
    ]
    return {name: found[0] for name, usual in _BESIDE.items() if (found := named(free, usual))}


def _tried(finder: ColumnFinder, column: Column) -> list[Cell]:
    """Its first values. Where data sets were joined, they may come long after the first rows."""
    cells = (row.cells[column.position] for row in finder.table.rows() if not row.fault)
    return column.values or [*islice(filterfalse(is_blank, cells), 1)]


def _holds_whole_chats(column: Column) -> bool:
    cells = [*filter(holds_messages, column.values[:_CELLS_TRIED])]
    if column.plain_name in CHAT_COLUMNS:
        return bool(cells)
    return any(map(_has_both_sides, cells))


def _has_both_sides(cell: Cell) -> bool:
    try:
        roles = [each["role"] for each in read_chat(cell)["messages"]]
    except WrongShape:
        return False
    return "user" in roles and roles[-1] == "assistant"


def needs_a_chat_model(table: Table) -> Refusal:
    return table.file.refusal(
        "holds chats, which only a causal language model in Hugging Face's format can learn",
        "Set `model` to one such as hf://HuggingFaceTB/SmolLM2-135M-Instruct, or name plain "
        "columns in `columns.source` and `columns.target`.",
        ErrorCode.UNSUPPORTED_TASK,
    )


def chat_examples(rows: Placer, roles: ChatRoles, render: Render) -> Iterator[Item]:
    for row in rows.rows():
        if isinstance(row, Skipped):
            yield row
            continue
        place, cells, split = row
        try:
            chat = _up_to_last_answer(roles.chat(cells))
            if not chat["messages"]:
                yield Skipped(place, "its chat has no answer to learn", split, unlabelled=True)
                continue
            asked = json.dumps(before_answer(chat)["messages"], ensure_ascii=False)
            yield Example(
                place, {"input": asked.encode(errors="replace"), **render(chat)}, "", split
            )
        except LeftOut as error:
            raise Refusal(
                ErrorCode.INVALID_DATASET,
                f"The chat at {place} {error}.",
                param="model",
                hint="Set `model` to one whose chat template has a place for that, or take it out "
                "of the data.",
            ) from None
        except WrongShape as error:
            yield Skipped(place, f"its chat {error}", split)


def _up_to_last_answer(chat: Chat) -> Chat:
    """What follows it teaches nothing."""
    messages = chat["messages"]
    answers = [at for at, each in enumerate(messages) if is_trained(each)]
    if not all(messages[at]["content"].strip() or "tool_calls" in messages[at] for at in answers):
        raise WrongShape("has an empty answer")
    kept = messages[: answers[-1] + 1] if answers else []
    if kept and not any(each["role"] == "user" and each["content"].strip() for each in kept):
        raise WrongShape("has no message from the user before its last answer")
    return with_messages(chat, kept)
