"""Chats in one shape, whichever way they were saved, and the settings of a reply.

`read_chat` takes a table's cells or a request's fields, and `chat_in` takes a whole row. Both give
`{"messages": [...]}`, with `"tools"` if there are any. `before_answer` makes that an instance.
All raise `WrongShape`, a `ValueError` whose message goes on from "the chat …".
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from hubtune.tables.cells import WrongShape, laid_out, text_of
from hubtune.tables.literals import as_written, structured
from hubtune.tables.names import plain_name
from hubtune.tables.table import is_blank
from hubtune.wording import quoted

Message = dict[str, Any]
"""`role` is system, user, assistant or tool, and `content` is a text. It may also have `name`,
`tool_calls`, `tool_call_id`, `reasoning_content`, and a `weight` of 0."""

CHAT_COLUMNS = ("messages", "conversations", "conversation", "chat")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response", "ipython"), "tool"),
}
_WEIGHTS = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1, "": 1, "none": 1}


class Chat(TypedDict):
    messages: list[Message]
    tools: NotRequired[list[dict[str, Any]]]


class LeftOut(WrongShape):
    """A model's template would drop a part of a chat without a word."""


class Sampling(BaseModel):
    """How a reply is written. Each field may stand in an instance, beside `messages`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    temperature: Annotated[float, Field(strict=True, ge=0, le=2)] = 0
    """0 always takes the likeliest token."""
    top_p: Annotated[float, Field(strict=True, ge=0, le=1)] = 1
    """Draws from the likeliest tokens that together have this probability."""
    max_tokens: Annotated[int, Field(strict=True, ge=1, lt=2**31)] | None = None
    """The job's `max_target_length` applies too."""
    seed: Annotated[int, Field(strict=True, ge=-(2**63), lt=2**63)] | None = None
    """The same seed gives the same reply. Left out, each request draws anew."""


def holds_messages(cell: Any) -> bool:
    """Whether it is a list of messages, or a text that spells one."""
    turns = structured(cell)
    return (
        isinstance(turns, list)
        and bool(turns)
        and all(isinstance(each, dict) and _speaker(each) for each in turns)
        and any(_speaker(each) in _ROLES for each in turns)
    )


def read_chat(messages: Any, system: Any = None, tools: Any = None) -> Chat:
    """From OpenAI's or ShareGPT's messages. Their texts are kept to the character."""
    turns = structured(messages)
    if not isinstance(turns, list) or not turns:
        raise WrongShape('is not a list like [{"role": "user", "content": "..."}]')
    chat = Chat(messages=[])
    for number, turn in enumerate(turns, 1):
        try:
            chat["messages"].append(_message(turn))
        except WrongShape as error:
            raise WrongShape(f"has a message, number {number}, that {error}") from None
    if system and not is_blank(system):
        opening = {"role": "system", "content": _content(system)}
        if chat["messages"][0]["role"] != "system":
            chat["messages"].insert(0, opening)
        elif chat["messages"][0]["content"].strip() != opening["content"].strip():
            raise WrongShape("has a system message, and another one in `system`")
    if tools and not is_blank(tools) and (offered := _json(tools, "has `tools` that are not JSON")):
        if not isinstance(offered, list) or not all(isinstance(each, dict) for each in offered):
            raise WrongShape("has `tools` that are not a list of objects")
        chat["tools"] = [
            each if "type" in each else {"type": "function", "function": each} for each in offered
        ]
    return chat


def alpaca_messages(question: Any, answer: Any, history: Any = None) -> list[Message]:
    """`history` holds pairs of a question and its answer, or messages. `answer` may be None."""
    earlier = structured(history) if history and not is_blank(history) else []
    if not holds_messages(earlier):
        if not isinstance(earlier, list) or not all(
            isinstance(pair, list) and len(pair) == 2 for pair in earlier
        ):
            raise WrongShape('has a `history` that is not like [["question", "answer"]]')
        earlier = [
            {"role": role, "content": content}
            for pair in earlier
            for role, content in zip(("user", "assistant"), pair, strict=True)
        ]
    last = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return [*earlier, *last[: 1 if answer is None else 2]]


def chat_in(row: Mapping[str, Any], column: str | None = None) -> Chat:
    """Of a row by its columns' names: messages in `column` or a usual one, or Alpaca's fields."""
    cells = {plain_name(name): cell for name, cell in row.items()}
    usual = [name for name in CHAT_COLUMNS if name in cells]
    if column or usual:
        messages = row[column] if column else cells[usual[0]]
    elif "instruction" in cells:
        question = laid_out([cells["instruction"], cells.get("input") or ""])
        messages = alpaca_messages(question, cells.get("output") or None, cells.get("history"))
    else:
        raise WrongShape("has no `messages`")
    return read_chat(messages, cells.get("system"), cells.get("tools") or cells.get("functions"))


def before_answer(chat: Chat) -> Chat:
    """Without its last message, if that is the assistant's."""
    messages = chat["messages"]
    return with_messages(chat, messages[: len(messages) - (messages[-1]["role"] == "assistant")])


def with_messages(chat: Chat, messages: list[Message]) -> Chat:
    changed = chat.copy()
    changed["messages"] = messages
    return changed


def is_trained(message: Message) -> bool:
    return message["role"] == "assistant" and "weight" not in message


def _speaker(turn: dict[str, Any]) -> str:
    return str(turn.get("role") or turn.get("from") or "").strip().lower()


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict) or not (speaker := _speaker(turn)):
        raise WrongShape("has no `role`")
    if speaker not in _ROLES:
        raise WrongShape(f"has the role {quoted(speaker)}, not system, user, assistant or tool")
    calls = turn.get("tool_calls") or turn.get("function_call")
    spoken = [turn[key] for key in ("content", "value", "parts", "text") if key in turn]
    if not (spoken or calls):
        raise WrongShape("has no `content`")
    message: Message = {
        "role": _ROLES[speaker],
        "content": _content(next(filter(None, spoken), "")),
    }
    if speaker == "function_call":  # ShareGPT has the call as the turn's text.
        calls, message["content"] = message["content"], ""
    if calls:
        calls = _json(calls, "has a tool call that is not JSON")
        message["tool_calls"] = [*map(_call, calls if isinstance(calls, list) else [calls])]
    for key in ("name", "tool_call_id", "reasoning_content"):
        if turn.get(key):
            message[key] = _content(turn[key])
    if (weight := _WEIGHTS.get(str(turn.get("weight")).lower())) is None:
        raise WrongShape(f"has the `weight` {quoted(turn['weight'])}, not 0 or 1")
    return message if weight else message | {"weight": 0}


def _content(content: Any) -> str:
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and (kind := part.get("type") or "text") != "text":
            raise WrongShape(
                f"has a part of the type {quoted(kind)}, and the model reads only text"
            )
    if isinstance(content, list):
        parts = (each.get("text") if isinstance(each, dict) else each for each in content)
        return "\n\n".join(map(text_of, parts))
    return str(text_of(content))


def _call(call: Any) -> dict[str, Any]:
    """Templates take the arguments as an object, where OpenAI's API has them as a text."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise WrongShape("has a tool call with no `name`")
    arguments = _json(function.get("arguments") or {}, "has `arguments` that are not JSON")
    named = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    return ({"id": call["id"]} if call.get("id") else {}) | named


def _json(value: Any, otherwise: str) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else as_written(value)
    except (ValueError, RecursionError):
        if isinstance(spelt := structured(value), list | dict) and spelt is not value:
            return as_written(spelt)
        raise WrongShape(otherwise) from None
