"""A model's replies in the shapes of OpenAI's API."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from hubtune.store.sql.tables import new_id

from .completion_requests import CompletionRequest

_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class FunctionCall(BaseModel):
    name: str
    arguments: str


class ToolCall(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: FunctionCall


class Reply(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str | None
    tool_calls: list[ToolCall] | None = None


class Choice(BaseModel):
    index: int
    message: Reply
    finish_reason: Literal["stop", "length", "tool_calls"]
    logprobs: None = None


class TokenUsage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: TokenUsage
    truncated: bool = Field(description="The chat lost early turns, to fit the job's `max_length`.")


def choice_of(index: int, prediction: dict[str, Any], asked: CompletionRequest) -> Choice:
    text, reason = prediction["text"], prediction["finish_reason"]
    if stops := [at for stop in asked.stops if (at := text.find(stop)) >= 0]:
        text, reason = text[: min(stops)], "stop"
    # Hermes and Qwen templates put each call in tags. In Llama's, a call is the whole reply.
    tagged = _TAGGED_CALL.findall(text)
    calls = [_call_in(block, asked.tool_names) for block in tagged or [text]]
    if not all(calls):
        return Choice(index=index, message=Reply(content=text), finish_reason=reason)
    said = _TAGGED_CALL.sub("", text).strip() if tagged else ""
    return Choice(
        index=index,
        message=Reply(content=said or None, tool_calls=[*filter(None, calls)]),
        finish_reason="tool_calls" if reason == "stop" else reason,
    )


def _call_in(text: str, names: list[Any]) -> ToolCall | None:
    try:
        call = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match call:
        case {"name": str(name), "arguments": dict(given)} | {
            "name": str(name),
            "parameters": dict(given),
        } if name in names:
            function = FunctionCall(name=name, arguments=json.dumps(given))
            return ToolCall(id=f"call_{new_id()}", function=function)
    return None


def as_events(completion: Completion, *, with_usage: bool) -> str:
    whole = completion.model_dump()
    choices, usage = whole.pop("choices"), whole.pop("usage")
    whole |= {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
    chunks = [whole | {"choices": [part]} for choice in choices for part in _deltas(choice)]
    if with_usage:
        chunks.append(whole | {"choices": [], "usage": usage})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])


def _deltas(choice: dict[str, Any]) -> Iterator[dict[str, Any]]:
    delta = choice.pop("message")
    if calls := delta.pop("tool_calls"):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    yield choice | {"delta": delta, "finish_reason": None}
    yield choice | {"delta": {}}
