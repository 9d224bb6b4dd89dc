"""A detector on its devices. Its `head` phase leaves the backbone frozen."""

from dataclasses import replace
from typing import Self

import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Phase

from ...caches import Caches
from ...channel import Channel
from ...data.boxes.prepare import read_sizes
from ...data.examples import Split, read_classes
from ...training.devices import Devices
from ...training.inference import Inference
from ...training.protocols import Batch, Validation
from ...weights import Arrays, write_weights
from ..loading import inference_rows, model_request
from .feed import BoxFeed, images_of
from .retinanet import RetinaNet
from .scores import Scores


class Detector:
    fixed = ()

    def __init__(self, order: TrainOrder, devices: Devices, channel: Channel) -> None:
        resolved, caches = order.resolved, Caches(order, devices.least)
        self._seed, self._channel = resolved.seed, channel
        self._classes = read_classes(order.examples_dir)
        request = replace(model_request(order), precision=resolved.precision, scope=devices.scope)
        self._net = RetinaNet(request, resolved, self._classes)
        self._every_weight = [*self._net.weights, *self._net.backbone.weights]
        self.weights = self._every_weight
        self.regularization_losses = self._net.backbone.regularization_losses
        self.train, self._validation = (
            BoxFeed(Split(order.examples_dir / name), resolved, caches)
            for name in ("train", "validation")
        )
        self._evaluate = Inference(
            self._losses_and_detections, self._validation.signature, devices, inference_rows(order)
        )

    def write(self, arrays: Arrays) -> None:
        write_weights(self._every_weight, arrays)

    def objective(self, phase: Phase, *, fresh: bool) -> Self:
        if fresh:
            self._net.start(self._seed)
        self.weights = self._every_weight if phase.name == "tune" else self._net.weights
        return self

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = self._net(images_of(batch))
        rows = self._net.anchors.losses(*outputs, batch["truth"]) * real[:, None]
        return tf.reduce_sum(rows[:, 0]), tf.reduce_sum(rows[:, 1])

    def validate(self) -> Validation:
        split = self._validation.split
        scores = Scores(split, self._classes)
        for rows, outputs in self._evaluate(self._validation):
            found = outputs[:, 1:].copy()
            found[..., :4] *= np.tile(read_sizes(split, rows), 2)[:, None]
            scores.add(rows, outputs[:, 0, :2], found)
            self._channel.show_life()
        return Validation(scores.metrics(), replicates=scores.replicates)

    def _losses_and_detections(self, batch: Batch) -> tf.Tensor:
        """Devices gather one tensor, so each image's losses ride in a row above its detections."""
        outputs, anchors = self._net(images_of(batch)), self._net.anchors
        losses = tf.pad(anchors.losses(*outputs, batch["truth"]), [[0, 0], [0, 4]])
        return tf.concat([losses[:, None], anchors.detections(*outputs)], axis=1)
