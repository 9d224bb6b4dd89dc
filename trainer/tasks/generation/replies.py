"""Predictions: from a request's instances to what the export writes for them."""

import functools
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from pydantic import ValidationError

from hubtune.chats import Chat, Sampling, read_chat
from hubtune.tables.cells import WrongShape

from ...channel import Report
from ...exported import ExportedModel
from ...models.language.chat_format import ChatFormat
from ...models.language.sampling import SAMPLER_SPECS
from ...training.batches import inference_batches
from ..instances import keyed_instance, parse_each, text_instance

_ROWS_AT_ONCE = 16
_CHAT_HINT = 'Send each as {"messages": [{"role": "user", "content": "..."}]}.'
_SOURCE_HINT = 'Send each as a text, or as {"source": "...", "temperature": 0.7}.'
_FORMATS_KEPT = 8


class _Asked(NamedTuple):
    prompt: bytes
    sampling: Sampling | None
    """None for a bare text."""
    lost_turns: bool = False


def write_texts(
    serve: Callable[[list[bytes]], dict[str, Any]], sources: list[bytes], report: Report
) -> list[str]:
    texts: dict[int, bytes] = {}
    for rows in _batches(sources):
        texts |= dict(zip(rows, serve([sources[row] for row in rows])["text"], strict=True))
        report(f"Written {len(texts):,} of {len(sources):,} texts")
    return [texts[row].decode() for row in range(len(sources))]


def replies(saved: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]:
    hint = _CHAT_HINT if saved.about.chat_length else _SOURCE_HINT
    asked = parse_each(instances, functools.partial(_parse, saved), hint)
    prompts = [each.prompt for each in asked]
    if not saved.about.samples:
        return [{"text": text} for text in write_texts(saved, prompts, lambda _: None)]
    found: dict[int, dict[str, Any]] = {}
    for rows in _batches(prompts):
        columns = zip(*(_settings(asked[row].sampling) for row in rows), strict=True)
        settings = map(tf.constant, columns, [each.dtype for each in SAMPLER_SPECS])
        written = saved.write(tf.constant([prompts[row] for row in rows]), *settings)
        for at, row in enumerate(rows):
            found[row] = _reply(asked[row], {name: each[at] for name, each in written.items()})
    return [found[row] for row in range(len(asked))]


def _batches(prompts: list[bytes]) -> list[list[int]]:
    """Prompts of a like length go together, as a batch takes as long as its longest."""
    lengths = np.array([*map(len, prompts)])
    return [
        each.tolist() for each in inference_batches(np.arange(len(prompts)), _ROWS_AT_ONCE, lengths)
    ]


def _settings(sampling: Sampling | None) -> tuple[float, float, int, int]:
    own = sampling or Sampling()
    seed = secrets.randbits(63) if own.seed is None else own.seed
    return own.temperature, own.top_p, own.max_tokens or 2**31 - 1, seed


def _reply(asked: _Asked, written: dict[str, Any]) -> dict[str, Any]:
    reply = {"text": written["text"].decode()}
    if asked.sampling:
        reply["finish_reason"] = "stop" if written["stopped"] else "length"
        reply |= {name: int(written[name]) for name in ("prompt_tokens", "completion_tokens")}
    return reply | ({"truncated": True} if asked.lost_turns else {})


def _parse(saved: ExportedModel, instance: Any) -> _Asked:
    length, sampling = saved.about.chat_length, None
    try:
        if isinstance(instance, dict) and "b64" not in instance:
            sampling = _sampling(instance, can_sample=saved.about.samples)
            key = "messages" if length or "messages" in instance else "source"
            keyed_instance(instance, [key], [*Sampling.model_fields, *["tools"] * bool(length)])
            if key == "messages":
                chat = read_chat(instance["messages"], tools=instance.get("tools"))
                return _answering(chat, saved, sampling)
            instance = instance["source"]
        text = text_instance(instance)
        if not length:
            return _Asked(text, sampling)
        return _answering(Chat(messages=[{"role": "user", "content": text.decode()}]), saved, None)
    except WrongShape as error:
        raise ValueError(f"the chat {error}") from None


def _sampling(instance: dict[str, Any], *, can_sample: bool) -> Sampling:
    given = {name: instance.get(name) for name in Sampling.model_fields}
    try:
        sampling = Sampling.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"`{first['loc'][0]}` is wrong: {first['msg'].lower()}") from None
    for name in () if can_sample else ("temperature", "max_tokens"):
        if given[name]:
            raise ValueError(
                f"an earlier version of hubtune made this export, which takes no `{name}`; "
                "leave that out, or train the job again"
            )
    return sampling


def _answering(chat: Chat, saved: ExportedModel, sampling: Sampling | None) -> _Asked:
    messages = chat["messages"]
    if not saved.about.chat_length:
        if [each["role"] for each in messages] != ["user"]:
            raise WrongShape("must be one user message, as the job was not trained on chats")
        return _Asked(messages[0]["content"].encode(), sampling)
    if messages[-1]["role"] == "assistant":
        raise WrongShape("ends with the assistant's message, so there is nothing to answer")
    fitted = _format_at(saved.extra, saved.about.chat_length).prompt(chat)
    return _Asked(fitted.text.encode(), sampling, len(fitted.chat["messages"]) < len(messages))


_format_at = functools.lru_cache(_FORMATS_KEPT)(ChatFormat.read)
