"""A classifier on its devices, and what its `head` and `tune` phases train."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.orders import TrainOrder
from hubtune.reports import Phase, Progress

from ...caches import Caches
from ...channel import Channel
from ...data.examples import Split, read_classes
from ...models.model import Model
from ...models.tuned import TunedWeights
from ...training.batches import Rows, Share
from ...training.devices import Devices
from ...training.inference import Inference
from ...training.protocols import Batch, Feed, Outputs, RowObjective, Validation
from ...weights import Arrays, Weight, write_weights
from ..loading import inference_rows
from .features import Backbone, frozen_features
from .head import Head
from .inputs import Inputs
from .own_head import for_classes
from .target import Target, Temperature

log = logging.getLogger(__name__)

HEAD_ROWS = 256
ROWS_TO_STANDARDISE_ON = 256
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
    def __init__(self, inputs: Feed, target: Target) -> None:
        self._inputs = inputs
        self._target = target
        self.lengths = inputs.lengths
        self.signature = inputs.signature | {"label": target.spec}

    def __len__(self) -> int:
        return len(self._inputs)

    def load(self, share: Share) -> Batch:
        return self._inputs.load(share) | {"label": self._target.truths(share.rows)}


class _Fit:
    def __init__(
        self,
        logits: Callable[[Batch], tf.Tensor],
        weights: Sequence[Weight],
        train: _Labelled,
        losses: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
        penalties: Callable[[], list[tf.Tensor]],
        validate: Callable[[], Validation],
    ) -> None:
        self.weights = weights
        self.train = train
        self.regularization_losses = penalties
        self.validate = validate
        self._logits = logits
        self._losses = losses

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.reduce_sum(self.losses(batch)[0] * real), tf.reduce_sum(real)

    def losses(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        inputs = {name: batch[name] for name in self.train.signature if name != "label"}
        losses = self._losses(batch["label"], self._logits(inputs))
        return losses, tf.ones_like(losses)


class Classifier:
    def __init__(
        self,
        order: TrainOrder,
        inputs: type[Inputs],
        target: type[Target],
        devices: Devices,
        channel: Channel,
    ) -> None:
        resolved = order.resolved
        self._order = order
        self._inputs = inputs
        self._devices = devices
        self._channel = channel
        self._caches = Caches(order, devices.least)
        self._backbone_has_changed = False
        self._splits = {name: Split(order.examples_dir / name) for name in ("train", "validation")}
        self._classes = classes = read_classes(order.examples_dir)
        with devices.scope():
            self._target = target(resolved, classes, self._splits["train"])
            self._head = Head(resolved.feature_size, self._target.width, resolved)
        self.fixed = [*self._head.fixed, *self._target.fixed]
        earlier = TunedWeights.beside(order.model_dir, "head")
        self._inherits_head = bool(earlier and self._can_inherit(earlier))
        if earlier and self._inherits_head:
            self.write(earlier.arrays)

    def _can_inherit(self, earlier: TunedWeights) -> bool:
        """A pair starts from its cosine instead."""
        own = {weight.name: weight.size for weight in [*self._head.trainable, *self.fixed]}
        theirs = {name: array.size for name, array in earlier.arrays.items()}
        # Validation sets the temperature anew, so a job need not have stored one.
        fits = own | {Temperature.NAME: 1} == theirs | {Temperature.NAME: 1}
        return fits and earlier.about.classes == self._classes and not self._order.resolved.pairing

    @cached_property
    def _backbone(self) -> Backbone:
        """Loaded when first needed: a head on cached features does without."""
        return Backbone(
            self._order, self._inputs, self._devices, self._splits, self._caches, self._tick
        )

    @property
    def model(self) -> Model:
        return self._backbone.encoder

    def write(self, arrays: Arrays) -> None:
        weights = [*self._head.trainable, *self.fixed]
        if not arrays.keys() <= {weight.name for weight in weights}:
            weights += self._backbone.encoder.weights
            self._backbone_has_changed = True
        write_weights(weights, arrays)

    def objective(self, phase: Phase, *, fresh: bool) -> RowObjective:
        head, fresh = self._head, fresh and not self._inherits_head
        if phase.name == "head":
            features = {name: _FeatureFeed(self._features(name)) for name in self._splits}
            if fresh:
                self._start_head(features["train"].features, np.arange(len(features["train"])))
            return self._objective(
                lambda batch: head(batch["features"]), head.trainable, features, list, HEAD_ROWS
            )
        backbone, self._backbone_has_changed = self._backbone, True
        if fresh:
            random = np.random.default_rng(self._order.resolved.seed)
            rows = random.permutation(len(self._splits["train"]))[:ROWS_TO_STANDARDISE_ON]
            order, embedded = zip(*backbone.embed(backbone.feeds["train"], rows), strict=True)
            self._start_head(np.concatenate(embedded), np.concatenate(order))
        vars(backbone).pop("embed", None)  # It holds a copy of the weights that now change.
        return self._objective(
            lambda batch: head(backbone.inputs.encode(batch)),
            [*head.trainable, *backbone.encoder.weights],
            backbone.feeds,
            backbone.encoder.regularization_losses,
            inference_rows(self._order),
            self._order.resolved.margin,
        )

    def _start_head(self, features: NDArray[np.float32], rows: Rows) -> None:
        self._head.standardise(features)
        self._target.start(self._head, features, rows)
        if self._order.resolved.own_head:
            own = for_classes(self._backbone.encoder.own_head, self._classes)
            assert own
            self._head.take_over(own.kernel, own.bias)

    def _objective(
        self,
        logits: Callable[[Batch], tf.Tensor],
        weights: Sequence[Weight],
        feeds: Mapping[str, Feed],
        penalties: Callable[[], list[tf.Tensor]],
        rows_to_validate_at_once: int,
        margin: float = 0.0,
    ) -> RowObjective:
        validation = feeds["validation"]
        predict = Inference(logits, validation.signature, self._devices, rows_to_validate_at_once)

        def infer(rows: Rows) -> Iterator[tuple[Rows, Outputs]]:
            for batch in predict(validation, rows):
                yield batch
                self._channel.show_life()

        return _Fit(
            logits,
            weights,
            _Labelled(feeds["train"], self._target),
            partial(self._target.losses, margin=margin),
            penalties,
            lambda: self._target.validate(self._splits["validation"], infer),
        )

    def _tick(self) -> None:
        self._channel.show_life()
        self._channel.raise_if_stopped()

    def _features(self, name: str) -> NDArray[np.float32]:
        def pretrained() -> Backbone:
            if self._backbone_has_changed:
                del self._backbone
                self._backbone_has_changed = False
            return self._backbone

        def report(detail: str) -> None:
            total = self._order.resolved.phases[-1].last_step
            self._channel.progress(Progress(phase="features", total_steps=total, detail=detail))
            self._channel.raise_if_stopped()

        cached = partial(log.info, "The %s examples' features are in this host's cache.", name)
        return frozen_features(self._order, self._caches, pretrained, report, name, cached)
