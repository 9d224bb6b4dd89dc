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
from .feed import TargetFeed, limits_of, tokenizer_for
from .scores import metrics_of, sampled_rows


class Generator:
    fixed = ()

    def __init__(self, order: TrainOrder, devices: Devices, channel: Channel) -> None:
        resolved, self._channel = order.resolved, channel
        request = replace(model_request(order), precision=resolved.precision, scope=devices.scope)
        model = load_model(request)
        assert isinstance(model, LanguageModel)
        self._model, self.weights = model, model.weights
        self.regularization_losses = model.regularization_losses
        if resolved.lora_rank:
            with devices.scope():
                self.weights = lora.attach(model, resolved.lora_rank, resolved.seed)

        self._split = Split(order.examples_dir / "validation")
        tokenize, (_, limit) = tokenizer_for(model, resolved), limits_of(resolved)
        self.train = TargetFeed(Split(order.examples_dir / "train"), model, resolved, tokenize)
        self._validation = TargetFeed(self._split, model, resolved, tokenize)
        where = self._validation.signature, devices, inference_rows(order)
        self._losses = Inference(lambda rows: model.losses(rows["prompt"], rows["target"]), *where)
        self._generate = Inference(lambda rows: model.generate(rows["prompt"], limit), *where)
        self._texts = tf.function(model.texts, autograph=False).get_concrete_function(
            tf.TensorSpec([None, limit], tf.int32)
        )

    def write(self, arrays: Arrays) -> None:
        write_weights(self.weights, arrays)

    def objective(self, phase: Phase, *, fresh: bool) -> Self:
        return self

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = self._model.losses(batch["prompt"], batch["target"]) * real[:, None]
        return tf.reduce_sum(rows[:, 0]), tf.reduce_sum(rows[:, 1])

    def validate(self) -> Validation:
        losses = []
        texts: dict[int, bytes] = {}
        for _, outputs in self._losses(self._validation):
            losses.append(outputs)
            self._channel.show_life()
        for rows, ids in self._generate(self._validation, sampled_rows(self._split)):
            with tf.device("CPU:0"):
                texts |= dict(zip(rows, self._texts(tf.constant(ids)).numpy(), strict=True))
            self._channel.show_life()
        written = [texts[row].decode() for row in sorted(texts)]
        return Validation(metrics_of(losses, self._split, written))
