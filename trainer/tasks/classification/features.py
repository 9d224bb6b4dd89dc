"""The pretrained model's vector for each example, which every job on a host shares."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from hubtune.orders import TrainOrder

from ...caches import Caches
from ...channel import Report, Tick
from ...cpu_ops import has_gpu
from ...data.examples import Split
from ...models.registry import load_model
from ...training.devices import Devices, one_device
from ...training.inference import Inference
from ...weights import variables_of
from ..loading import inference_rows, training_request
from .inputs import Inputs

log = logging.getLogger(__name__)


class Backbone:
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
        request = training_request(order, own_devices)
        self.encoder = load_model(
            request if resolved.replicable else replace(request, scope=nullcontext)
        )
        self.inputs = inputs(self.encoder)
        self.feeds = {
            name: self.inputs.feed(split, resolved, caches, tick) for name, split in splits.items()
        }
        signature, rows = self.feeds["validation"].signature, inference_rows(order)
        rows = rows if has_gpu() else min(rows, inputs.rows_on_a_cpu)
        self.embed = Inference(self.inputs.encode, signature, own_devices, rows, frozen=True)
        if devices.parameter_servers:
            places = Counter(variable.device for variable in variables_of(self.encoder.weights))
            log.info("Variables by device: %s", dict(sorted(places.items())))


def frozen_features(
    order: TrainOrder,
    caches: Caches,
    pretrained: Callable[[], Backbone],
    report: Report,
    split: str,
    on_cached: Callable[[], None] = lambda: None,
) -> NDArray[np.float32]:
    """The `features` phase: embed each example once, unless an earlier job has."""
    file = caches.of_model("features", split)
    if (cached := file.read()) is not None:
        on_cached()
        return cached
    backbone = pretrained()
    feed, done = backbone.feeds[split], 0
    features = open_memmap(file.draft, "w+", np.float32, (len(feed), order.resolved.feature_size))
    for rows, outputs in backbone.embed(feed):
        features[rows] = outputs
        done += len(rows)
        report(f"Embedded {done:,} of {len(feed):,} {split} examples")
    return file.keep()
