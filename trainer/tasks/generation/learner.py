"""A language model on its devices. It has one phase, so it is its own objective."""

from dataclasses import replace
from typing import Self

import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Phase

from ...channel import Channel
from ...data.examples import Split
from ...models.language import lora
from ...models.language.model import LanguageModel
from ...models.registry import load_model
from ...training.devices import Devices
from ...training.inference import Inference
from ...training.protocols import Batch, Validation
from ...weights import Arrays, write_weights
from ..loading import inference_rows, model_request
from .feed import PromptFeed
from .forms import form_of
from .scores import Scores, sampled_rows


class Generator:
    fixed = ()

    def __init__(self, order: TrainOrder, devices: Devices, channel: Channel) -> None:
        resolved, self._channel = order.resolved, channel
        request = replace(model_request(order), precision=resolved.precision, scope=devices.scope)
        model = load_model(request)
        assert isinstance(model, LanguageModel)
        self.weights = model.weights
        self.regularization_losses = model.regularization_losses
        if resolved.lora_rank:
            with devices.scope():
                self.weights = lora.attach(model, resolved.lora_rank, resolved.seed)

        self._split = Split(order.examples_dir / "validation")
        self._form = form = form_of(model, resolved)
        self.train = form.feed(Split(order.examples_dir / "train"))
        self._validation = form.feed(self._split)
        self._prompts = PromptFeed(self._split, form.prompt_field, form.prompts)
        limit, where = form.limit, (devices, inference_rows(order))
        self._losses = Inference(form.losses, self._validation.signature, *where)
        self._generate = Inference(
            lambda rows: model.generate(rows["prompt"], limit), self._prompts.signature, *where
        )
        self._texts = tf.function(form.texts, autograph=False).get_concrete_function(
            tf.TensorSpec([None, limit], tf.int32)
        )

    def write(self, arrays: Arrays) -> None:
        write_weights(self.weights, arrays)

    def objective(self, phase: Phase, *, fresh: bool) -> Self:
        return self

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = self._form.losses(batch) * real[:, None]
        return tf.reduce_sum(rows[:, 0]), tf.reduce_sum(rows[:, 1])

    def validate(self) -> Validation:
        losses = []
        texts: dict[int, bytes] = {}
        for rows, outputs in self._losses(self._validation):
            losses.append((rows, outputs))
            self._channel.show_life()
        for rows, ids in self._generate(self._prompts, sampled_rows(self._split)):
            with tf.device("CPU:0"):
                texts |= dict(zip(rows, self._texts(tf.constant(ids)).numpy(), strict=True))
            self._channel.show_life()
        written = [texts[row].decode() for row in sorted(texts)]
        scores = Scores(self._split, losses, written)
        return Validation(scores.metrics(), replicates=scores.replicates)
