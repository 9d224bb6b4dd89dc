"""Run a function over a split, on all devices."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from ..cpu_ops import for_cpu, has_gpu
from .batches import Rows, inference_batches, prefetched, share_of
from .devices import Devices, Pending, Placed
from .protocols import Batch, Feed, Outputs


class Inference:
    def __init__(
        self,
        function: Callable[[Batch], tf.Tensor],
        signature: dict[str, tf.TensorSpec],
        devices: Devices,
        rows_per_device: int,
        *,
        frozen: bool = False,
    ) -> None:
        """`frozen` promises that the weights do not change after the first call."""
        # A chief of parameter servers would send what it has worked out with every call.
        frozen = frozen and not devices.asynchronous
        self._run = devices.compile(for_cpu(frozen=frozen)(function), signature, gather=True)
        # On a CPU a call returns only when it is done. With no gradients kept, two fit at once.
        self._overlaps = devices.lanes > 1 or (frozen and devices.replicas == 1 and not has_gpu())
        self._devices = devices
        self._batch_size = rows_per_device * devices.replicas

    def __call__(self, feed: Feed, rows: Rows | None = None) -> Iterator[tuple[Rows, Outputs]]:
        """Each batch's rows and their outputs, without padding. Every host gets them all."""
        devices = self._devices
        wanted = np.arange(len(feed)) if rows is None else rows
        batches = inference_batches(wanted, self._batch_size, feed.lengths)

        def load(batch: Rows) -> Placed:
            return devices.place(feed.load(share_of(batch, None, devices.local, devices.replicas)))

        if self._overlaps:
            started = prefetched(lambda batch: self._run(load(batch)), batches, threads=2)
        else:
            started = ((batch, self._run(inputs)) for batch, inputs in prefetched(load, batches))
        running: deque[tuple[Rows, Pending]] = deque()
        for each in started:
            running.append(each)
            if len(running) > devices.in_flight:
                done, fetch = running.popleft()
                yield done, fetch()[: len(done)]
        for done, fetch in running:
            yield done, fetch()[: len(done)]
