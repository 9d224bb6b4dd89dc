"""A chat as the tokens that a model reads, with those marked that it learns to write."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from hubtune.chats import Chat, LeftOut, Message, before_answer, is_trained, with_messages
from hubtune.tables.cells import WrongShape

from ...tokenizing.tokenizer import CHARACTERS_PER_TOKEN
from .chat_template import ChatTemplate, Rejected

_PRIVATE_USE = range(0xE000, 0xF900)


class Fitted(NamedTuple):
    chat: Chat
    """Without the early turns for which there is no room."""
    text: str
    tokens: Encoding


class Rendered(NamedTuple):
    ids: NDArray[np.int32]
    trained: NDArray[np.bool_]
    prompt: str
    """What the last answer follows."""
    answer: str
    lost_turns: bool


class ChatFormat:
    """Its methods raise `WrongShape`, whose message goes on from "the chat …"."""

    def __init__(self, template: ChatTemplate, tokenizer: Tokenizer, max_length: int) -> None:
        self.template, self.tokenizer, self.max_length = template, tokenizer, max_length

    @classmethod
    def read(cls, folder: Path, max_length: int) -> Self:
        """What `save` wrote."""
        template = ChatTemplate.read(folder)
        assert template
        return cls(template, Tokenizer.from_file(str(folder / "tokenizer.json")), max_length)

    def save(self, folder: Path) -> None:
        self.template.save(folder)
        self.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    def prompt(self, chat: Chat) -> Fitted:
        fitted = self._fit(chat, as_prompt=True)
        self._check_nothing_is_left_out(fitted, as_prompt=True)
        return fitted

    def example(self, chat: Chat, end: int) -> Rendered:
        """The chat ends with an answer, and `end` is the token that closes one."""
        fitted = self._fit(chat, as_prompt=False)
        self._check_nothing_is_left_out(fitted, as_prompt=False)
        starts, ends = np.array(fitted.tokens.offsets).T
        trained, closing = np.zeros(len(starts), bool), self.tokenizer.id_to_token(end)
        assert closing
        for message, start, stop in self._answers(fitted, closing):
            if is_trained(message):
                trained |= (ends > start) & (starts < stop + len(closing))
        return Rendered(
            np.array(fitted.tokens.ids, np.int32),
            trained,
            self._render(before_answer(fitted.chat), as_prompt=True),
            fitted.text[start:stop].removeprefix(self.template.turn.lead),
            len(fitted.chat["messages"]) < len(chat["messages"]),
        )

    def _render(self, chat: Chat, *, as_prompt: bool) -> str:
        try:
            return self.template.render(chat, as_prompt=as_prompt)
        except Rejected as error:
            raise WrongShape(f"is rejected by the model's template: {error}") from None

    def _fit(self, chat: Chat, *, as_prompt: bool) -> Fitted:
        """System messages stay. The rest starts at the first user's turn from which it fits."""
        messages = chat["messages"]
        users = [at for at, each in enumerate(messages) if each["role"] == "user"]

        def from_turn(first: int) -> Fitted | None:
            kept = [each for each in messages[:first] if each["role"] == "system"] + messages[
                first:
            ]
            most = self.max_length * CHARACTERS_PER_TOKEN  # Spares rendering what cannot fit.
            if len(str(shorter := with_messages(chat, kept))) > most:
                return None
            if len(text := self._render(shorter, as_prompt=as_prompt)) > most:
                return None
            tokens = self.tokenizer.encode(text, add_special_tokens=False)
            return Fitted(shorter, text, tokens) if len(tokens) <= self.max_length else None

        if whole := from_turn(0):
            return whole
        at = bisect_left(users, True, key=lambda first: from_turn(first) is not None)
        if at < len(users) and (fitted := from_turn(users[at])):
            return fitted
        raise WrongShape(
            f"has more than {self.max_length:,} tokens, even without its early turns; "
            "`max_length` sets the limit"
        )

    def _check_nothing_is_left_out(self, fitted: Fitted, *, as_prompt: bool) -> None:
        chat, messages = fitted.chat, fitted.chat["messages"]

        def emptied(role: str) -> Chat:
            return with_messages(
                chat,
                [each | {"content": ""} if each["role"] == role else each for each in messages],
            )

        def last_calls_changed() -> Iterator[Message]:
            for each in messages:
                if calls := each.get("tool_calls"):
                    other = calls[-1] | {"function": calls[-1]["function"] | {"name": "?"}}
                    yield each | {"tool_calls": [*calls[:-1], other]}
                else:
                    yield each

        changes = {
            "`tool_calls`": with_messages(chat, [*last_calls_changed()]),
            "`tools`": Chat(messages=messages),
            "a `tool` message": emptied("tool"),
            "a `system` message": emptied("system"),
        }
        for name, changed in changes.items():
            if _words(changed) == _words(chat):
                continue
            try:
                if self.template.render(changed, as_prompt=as_prompt) == fitted.text:
                    raise LeftOut(f"has {name}, which the model's template leaves out")
            except Rejected:  # So it does read that part.
                continue

    def _answers(self, fitted: Fitted, closing: str) -> Iterator[tuple[Message, int, int]]:
        """Each of the assistant's messages, with its start and the place of its end token.

        A template may rewrite earlier turns, so the start of a chat need not render as it does in
        the whole. Instead, a mark shows where each message that is answered ends.
        """
        text, messages = fitted.text, fitted.chat["messages"]
        unused = (each for each in map(chr, _PRIVATE_USE) if each not in text)
        mark = next(unused, "\0")
        # A template may treat an empty message in another way, so that stays empty.
        answered = {
            number
            for number, (each, reply) in enumerate(pairwise(messages))
            if reply["role"] == "assistant" != each["role"] and each["content"].strip()
        }
        marked = [_marked(each, mark * (at in answered)) for at, each in enumerate(messages)]
        pieces = self._render(with_messages(fitted.chat, marked), as_prompt=False).split(mark)
        if "".join(pieces) != text or len(pieces) != 1 + len(answered):
            raise _untraceable()
        edges = iter(np.cumsum([*map(len, pieces)]).tolist())
        at, following = 0, next(edges)
        openings: dict[tuple[str, str], str] = {}
        for number, message in enumerate(messages):
            if message["role"] != "assistant":
                if number in answered:
                    at, following = following, next(edges)
                continue
            if closing in message["content"]:
                raise WrongShape(f"has an answer that spells the model's end token, {closing}")
            if number - 1 in answered:
                before = messages[number - 1]
                kind = before["role"], before["content"][len(before["content"].rstrip()) :]
                if kind not in openings:
                    prompt = with_messages(fitted.chat, marked[:number])
                    openings[kind] = self._render(prompt, as_prompt=True).rpartition(mark)[2]
                opening = openings[kind]
                start = at + len(commonprefix([opening, text[at : at + len(opening)]]))  # noqa: RUF071
            else:
                opening = self.template.turn.after.removeprefix(self.template.turn.closing)
                if not opening or (found := text.find(opening, at, following)) < 0:
                    raise _untraceable()
                start = found + len(opening)
            if (stop := text.find(closing, start, following)) < 0:
                raise WrongShape(
                    f"has an answer that the model's template does not end with {closing}"
                )
            yield message, start, stop
            at = stop + len(closing)


def _marked(message: Message, mark: str) -> Message:
    """Before any white space at the end, which a template may trim."""
    words = message["content"].rstrip()
    content = words + mark + message["content"][len(words) :]
    return message | {"content": content}


def _words(chat: Chat) -> Chat:
    return with_messages(chat, [m | {"content": m["content"].strip()} for m in chat["messages"]])


def _untraceable() -> WrongShape:
    return WrongShape("is so rearranged by the model's template that its answers cannot be found")
