"""What differs between a job on sources and targets, and a job on chats."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import tensorflow as tf

from hubtune.reports import Resolved

from ...data.examples import Split
from ...exported import About
from ...models.language.chat_format import ChatFormat
from ...models.language.model import PAD, TEXTS, LanguageModel
from ...training.batches import Rows
from ...training.protocols import Batch, Feed
from .chat_feed import SIGNATURE, ChatFeed, chat_batch
from .feed import TargetFeed, first_targets, limits_of, tokenizer_for

_LONGEST_PROMPT = 2**18


def form_of(model: LanguageModel, resolved: Resolved) -> "Form":
    return (_Chats if resolved.declaration.takes("messages") else _Targets)(model, resolved)


class Form(ABC):
    prompt_field: str
    """The prepared field that the SavedModel takes."""

    def __init__(self, model: LanguageModel, resolved: Resolved) -> None:
        self.model, self.resolved = model, resolved
        self.max_length, self.limit = limits_of(resolved)

    @abstractmethod
    def prompts(self, texts: tf.Tensor) -> tf.Tensor: ...

    def texts(self, ids: tf.Tensor) -> tf.Tensor:
        return self.model.texts(ids)

    @abstractmethod
    def feed(self, split: Split) -> Feed: ...

    @abstractmethod
    def losses(self, batch: Batch) -> tf.Tensor:
        """For each row of a feed's batch, the summed loss and the count of tokens."""

    @abstractmethod
    def exported_losses(self) -> Any:
        """The same, as a function for the SavedModel that takes `loss_inputs`."""

    @abstractmethod
    def loss_inputs(self, split: Split, rows: Rows) -> list[Any]: ...

    def about(self) -> About:
        return About(task=self.resolved.task, samples=True)

    def save_beside(self, folder: Path) -> None:  # noqa: B027
        """What the SavedModel's user needs besides it."""


class _Targets(Form):
    prompt_field = "input"

    def __init__(self, model: LanguageModel, resolved: Resolved) -> None:
        super().__init__(model, resolved)
        self._tokenize = tokenizer_for(model, resolved)

    def prompts(self, texts: tf.Tensor) -> tf.Tensor:
        return self.model.prompts(texts, self.max_length)

    def feed(self, split: Split) -> Feed:
        return TargetFeed(split, self.model, self.resolved, self._tokenize)

    def losses(self, batch: Batch) -> tf.Tensor:
        return self.model.losses(batch["prompt"], batch["target"])

    def exported_losses(self) -> Any:
        return tf.function(
            lambda sources, targets: self.model.losses(*self._tokenize(sources, targets)),
            input_signature=[TEXTS, TEXTS],
            autograph=False,
        )

    def loss_inputs(self, split: Split, rows: Rows) -> list[Any]:
        return [split.read("input", rows), first_targets(split, rows)]


class _Chats(Form):
    prompt_field = "prompt"

    def __init__(self, model: LanguageModel, resolved: Resolved) -> None:
        super().__init__(model, resolved)
        assert model.wording.template
        self._format = ChatFormat(model.wording.template, model.wording.library, self.max_length)

    def prompts(self, texts: tf.Tensor) -> tf.Tensor:
        """One that is too long keeps its end, where the question is."""
        return self.model.wording.ids(texts, _LONGEST_PROMPT)[:, -self.max_length :].to_tensor(PAD)

    def texts(self, ids: tf.Tensor) -> tf.Tensor:
        texts = self.model.texts(ids)
        if lead := self._format.template.turn.lead.strip():
            return tf.strings.regex_replace(texts, rf"^{re.escape(lead)}\s*", "")
        return texts

    def feed(self, split: Split) -> Feed:
        return ChatFeed(split, self.max_length)

    def losses(self, batch: Batch) -> tf.Tensor:
        return self.model.chat_losses(batch["ids"], batch["trained"])

    def exported_losses(self) -> Any:
        specs = [*SIGNATURE.values()]
        return tf.function(self.model.chat_losses, input_signature=specs, autograph=False)

    def loss_inputs(self, split: Split, rows: Rows) -> list[Any]:
        return [*chat_batch(split, rows).values()]

    def about(self) -> About:
        positions = self.model.positions or 2**31
        room = max(positions - self.limit, positions // 2)  # A reply ends where the positions do.
        return super().about().model_copy(update={"chat_length": min(self.max_length, room)})

    def save_beside(self, folder: Path) -> None:
        self._format.save(folder)
