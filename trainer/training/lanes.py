"""On two cores, each takes half of a batch through the whole model.

Sharing every operation wakes threads some thousand times a step, and leaves the cores idle for a
tenth of it. With more cores, each one's rows would be too few for its matrix products.
"""

import logging
import os

import tensorflow as tf

from hubtune.orders import TrainOrder

from ..models.model import KERAS_FORMATS
from .batches import rows_per_pass

log = logging.getLogger(__name__)

LANES = 2
_FEWEST_ROWS = 16
"""Each lane makes a gradient of its own, which a small batch does not repay."""


def use_lanes(order: TrainOrder) -> int:
    """How many the job gets. This holds for the process, and must come before any operation."""
    resolved = order.resolved
    if not (
        (order.device_kind, order.devices, os.cpu_count()) == ("cpu", 1, LANES)
        and rows_per_pass(resolved.batch_size, 1, resolved.accumulation_steps) >= _FEWEST_ROWS
        and resolved.model_format in KERAS_FORMATS  # A SavedModel's calls may wait for each other.
        and not resolved.speedup  # It times the model as users will run it.
    ):
        return 1
    tf.config.threading.set_intra_op_parallelism_threads(1)
    log.info("Each of the two cores takes half of a batch through the model.")
    return LANES
