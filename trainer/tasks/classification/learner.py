"""A classifier on its devices, and what its `head` and `tune` phases train."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np
import tensorflow as tf
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from hubtune.orders import TrainOrder
from hubtune.reports import Phase, Progress

from ...caches import Caches
from ...channel import Channel, Tick
from ...data.examples import Split, read_classes
from ...models.registry import load_model
from ...models.tuned import TunedWeights
from ...training.batches import Share
from ...training.devices import Devices, one_device
from ...training.inference import Inference
from ...training.protocols import Batch, Feed, Objective, Validation
from ...weights import Arrays, Weight, variables_of, write_weights
from ..loading import inference_rows, model_request
from .head import Head
from .inputs import Inputs
from .own_head import for_classes
from .scores import Scores

log = logging.getLogger(__name__)

HEAD_ROWS = 256
ROWS_TO_CALIBRATE_ON = 256
"""How many examples are embedded for the head's statistics when there is no `features` phase."""


class _FeatureFeed:
    lengths = None

    def __init__(self, features: NDArray[np.float32]) -> None:
        self.features = features
        self.signature = {"features": tf.TensorSpec([None, features.shape[1]])}

    def __len__(self) -> int:
        return len(self.features)

    def load(self, share: Share) -> Batch:
        return {"features": self.features[share.rows]}


class _Labelled:
    def __init__(self, inputs: Feed, labels: NDArray[np.int32]) -> None:
        self._inputs = inputs
        self._labels = labels
        self.lengths = inputs.lengths
        self.signature = inputs.signature | {"label": tf.TensorSpec([None], tf.int32)}

    def __len__(self) -> int:
        return len(self._inputs)

    def load(self, share: Share) -> Batch:
        return self._inputs.load(share) | {"label": self._labels[share.rows]}


class _CrossEntropy:
    def __init__(
        self,
        logits: Callable[[Batch], tf.Tensor],
        weights: Sequence[Weight],
        train: _Labelled,
        class_weights: NDArray[np.float32],
        margin: float,
        penalties: Callable[[], list[tf.Tensor]],
        validate: Callable[[], Validation],
    ) -> None:
        self.weights = weights
        self.train = train
        self.regularization_losses = penalties
        self.validate = validate
        self._logits = logits
        self._class_weights = class_weights
        self._margin = margin

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        labels = batch["label"]
        inputs = {name: batch[name] for name in self.train.signature if name != "label"}
        logits = self._logits(inputs) - tf.one_hot(labels, len(self._class_weights), self._margin)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        weights = real * tf.gather(self._class_weights, labels)
        return tf.reduce_sum(losses * weights), tf.reduce_sum(real)


class _Backbone:
    """The pretrained model on its devices, with the examples as it takes them."""

    def __init__(
        self,
        order: TrainOrder,
        inputs: type[Inputs],
        devices: Devices,
        splits: Mapping[str, Split],
        caches: Caches,
        tick: Tick,
    ) -> None:
        resolved = order.resolved
        own_devices = devices if resolved.replicable else one_device()
        self.encoder = load_model(
            replace(
                model_request(order),
                precision=resolved.precision,
                scope=devices.scope if resolved.replicable else nullcontext,
                embedding_devices=own_devices.parameter_servers,
            )
        )
        self.inputs = inputs(self.encoder)
        self.feeds = {
            name: self.inputs.feed(split, resolved, caches, tick) for name, split in splits.items()
        }
        signature = self.feeds["validation"].signature
        self.embed = Inference(self.inputs.encode, signature, own_devices, inference_rows(order))
        if devices.parameter_servers:
            places = Counter(variable.device for variable in variables_of(self.encoder.weights))
            log.info("Variables by device: %s", dict(sorted(places.items())))


class Classifier:
    def __init__(
        self, order: TrainOrder, inputs: type[Inputs], devices: Devices, channel: Channel
    ) -> None:
        resolved = order.resolved
        self._order = order
        self._inputs = inputs
        self._devices = devices
        self._channel = channel
        self._caches = Caches(order, devices.least)
        self._splits = {name: Split(order.examples_dir / name) for name in ("train", "validation")}
        self._classes = classes = read_classes(order.examples_dir)
        by_class = resolved.class_weight or {}
        self._class_weights = np.array([by_class.get(name, 1) for name in classes], np.float32)
        with devices.scope():
            self._head = Head(resolved.feature_size, len(classes), resolved)
        self.fixed = self._head.fixed
        earlier = TunedWeights.beside(order.model_dir, "head")
        self._inherits_head = bool(earlier and earlier.arrays and earlier.about.classes == classes)
        if earlier and self._inherits_head:
            self.write(earlier.arrays)

    @cached_property
    def _backbone(self) -> _Backbone:
        """Loaded when first needed: a head on cached features does without."""
        return _Backbone(
            self._order, self._inputs, self._devices, self._splits, self._caches, self._tick
        )

    def write(self, arrays: Arrays) -> None:
        weights = [*self._head.trainable, *self.fixed]
        if not arrays.keys() <= {weight.name for weight in weights}:
            weights += self._backbone.encoder.weights
        write_weights(weights, arrays)

    def objective(self, phase: Phase, *, fresh: bool) -> Objective:
        head, fresh = self._head, fresh and not self._inherits_head
        if phase.name == "head":
            features = {name: _FeatureFeed(self._features(name)) for name in self._splits}
            if fresh:
                self._start_head(features["train"].features)
            return self._objective(
                lambda batch: head(batch["features"]), head.trainable, features, list, HEAD_ROWS
            )
        backbone = self._backbone
        if fresh:
            random = np.random.default_rng(self._order.resolved.seed)
            rows = random.permutation(len(self._splits["train"]))[:ROWS_TO_CALIBRATE_ON]
            embedded = [outputs for _, outputs in backbone.embed(backbone.feeds["train"], rows)]
            self._start_head(np.concatenate(embedded))
        return self._objective(
            lambda batch: head(backbone.inputs.encode(batch)),
            [*head.trainable, *backbone.encoder.weights],
            backbone.feeds,
            backbone.encoder.regularization_losses,
            inference_rows(self._order),
            self._order.resolved.margin,
        )

    def _start_head(self, features: NDArray[np.float32]) -> None:
        self._head.calibrate(features)
        if self._order.resolved.own_head:
            own = for_classes(self._backbone.encoder.own_head, self._classes)
            assert own
            self._head.take_over(own)

    def _objective(
        self,
        logits: Callable[[Batch], tf.Tensor],
        weights: Sequence[Weight],
        feeds: Mapping[str, Feed],
        penalties: Callable[[], list[tf.Tensor]],
        rows_to_validate_at_once: int,
        margin: float = 0.0,
    ) -> Objective:
        validation = feeds["validation"]
        predict = Inference(
            lambda batch: tf.nn.softmax(logits(batch)),
            validation.signature,
            self._devices,
            rows_to_validate_at_once,
        )

        def validate() -> Validation:
            scores = Scores(self._splits["validation"].labels)
            for rows, probabilities in predict(validation):
                scores.add(rows, probabilities)
                self._channel.show_life()
            return scores.validation()

        train = _Labelled(feeds["train"], self._splits["train"].labels)
        return _CrossEntropy(
            logits, weights, train, self._class_weights, margin, penalties, validate
        )

    def _tick(self) -> None:
        self._channel.show_life()
        self._channel.raise_if_stopped()

    def _features(self, name: str) -> NDArray[np.float32]:
        """The `features` phase: embed each example once, unless an earlier job has."""
        file = self._caches.of_model("features", name)
        if (cached := file.read()) is not None:
            log.info("The %s examples' features are in this host's cache.", name)
            return cached
        resolved, feed = self._order.resolved, self._backbone.feeds[name]
        features = open_memmap(file.draft, "w+", np.float32, (len(feed), resolved.feature_size))
        done = 0
        for rows, outputs in self._backbone.embed(feed):
            features[rows] = outputs
            done += len(rows)
            detail = f"Embedded {done:,} of {len(feed):,} {name} examples"
            total = resolved.phases[-1].last_step
            self._channel.progress(Progress(phase="features", total_steps=total, detail=detail))
            self._channel.raise_if_stopped()
        return file.keep()
