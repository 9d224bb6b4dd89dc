"""A labeller on its devices. It is its own objective."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Phase

from ...channel import Channel
from ...data.examples import Split, read_classes
from ...models.model import ModelRequest, Tensors
from ...models.registry import load_model
from ...models.text.encoder import CheckpointText
from ...training.devices import Devices
from ...training.inference import Inference
from ...training.protocols import Batch, Validation
from ...weights import Arrays, Weight, write_weights
from ..loading import inference_rows, training_request
from .asking import Score, asker
from .codec import Codec, Limits, as_arrays
from .feed import HeldWindows, StoredWindows
from .network import Network


class Labelling(NamedTuple):
    """What tells one such task from another, once its data is prepared."""

    codec: type[Codec[Any]]
    network: type[Network]
    score: Score

    def build(self, order: TrainOrder, request: ModelRequest) -> tuple[Codec[Any], Network]:
        model, resolved = load_model(request), order.resolved
        assert isinstance(model, CheckpointText)
        classes = read_classes(order.examples_dir)
        with request.scope():
            network = self.network(model, order.model_dir, classes, resolved)
        limits = Limits(model.max_length, resolved.max_target_length)
        return self.codec(model, limits, classes), network


class Labeller:
    fixed = ()

    def __init__(
        self, task: Labelling, order: TrainOrder, devices: Devices, channel: Channel
    ) -> None:
        codec, network = task.build(order, training_request(order, devices))
        self._codec, self._network, self._score, self._channel = codec, network, task.score, channel
        self.model, self._tunes = network.model, order.resolved.fine_tune
        self.regularization_losses = network.model.regularization_losses
        self.train = StoredWindows(codec, order.examples_dir)
        self._validation = Split(order.examples_dir / "validation")
        read = {name: self.train.signature[name] for name in network.reads}
        self._trace = partial(Inference, network.logits, read, devices, inference_rows(order))
        self._decode: Callable[..., Tensors] = tf.function(
            codec.decode,
            input_signature=[codec.inputs, codec.window_specs, tf.TensorSpec([None] * 3)],
            autograph=False,
        )

    @property
    def weights(self) -> list[Weight]:
        return [*self._network.weights, *(self.model.weights if self._tunes else ())]

    def write(self, arrays: Arrays) -> None:
        write_weights(self.weights, arrays)

    def objective(self, phase: Phase, *, fresh: bool) -> Self:
        self._logits = self._trace()
        return self

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        losses, counts = self.losses(batch)
        return tf.reduce_sum(losses * real), tf.reduce_sum(counts * real)

    def losses(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        return self._network.losses(batch, self._network.logits(batch))

    def validate(self) -> Validation:
        ask = asker(self._codec, type(self._network), self._traced, lambda _: None)
        scored = self._score(ask, self._validation, self._codec.classes)
        return Validation(scored.metrics, replicates=scored.replicates)

    def _traced(self, inputs: Tensors) -> tuple[Tensors, Tensors, tf.Tensor]:
        windows, logits = self._codec.windows(inputs), None
        count, width = windows["token_ids"].shape
        feed = HeldWindows(self._codec, self._network.reads, as_arrays(windows))
        for rows, found in self._logits(feed):
            if logits is None:
                logits = np.zeros([count, width, found.shape[2]], np.float32)
            logits[rows, : found.shape[1]] = found[:, :width]
            self._channel.show_life()
        with tf.device("CPU:0"):
            whole = tf.constant(logits)
            return self._decode(inputs, windows, whole), windows, whole
