"""How a training order loads its model, and how much it runs at once."""

from dataclasses import replace

from hubtune.orders import TrainOrder

from ..first_release import stored_pooling
from ..models.branches import masks_in
from ..models.model import ModelRequest
from ..training.devices import Devices
from ..weights import Arrays

MOST_INFERENCE_ROWS = 32


def model_request(order: TrainOrder) -> ModelRequest:
    resolved = order.resolved
    return ModelRequest(
        order.model_dir,
        order.preprocessor_dir,
        resolved.image_size,
        resolved.max_length,
        resizing=resolved.resizing,
        pooling=resolved.pooling or stored_pooling(order.model_dir),
    )


def training_request(order: TrainOrder, devices: Devices) -> ModelRequest:
    return replace(
        model_request(order),
        precision=order.resolved.precision,
        scope=devices.scope,
        embedding_devices=devices.parameter_servers,
    )


def export_request(order: TrainOrder, weights: Arrays) -> ModelRequest:
    """For a model that these weights fit."""
    return replace(model_request(order), masks=masks_in(weights))


def inference_rows(order: TrainOrder) -> int:
    """No more than training holds, so that `accumulation_steps` cures any lack of memory."""
    return min(order.resolved.per_device_batch or 1, MOST_INFERENCE_ROWS)
