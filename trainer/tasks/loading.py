"""How a training order loads its model, and how much it runs at once."""

from hubtune.orders import TrainOrder

from ..first_release import stored_pooling
from ..models.model import ModelRequest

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


def inference_rows(order: TrainOrder) -> int:
    """No more than training holds, so that `accumulation_steps` cures any lack of memory."""
    return min(order.resolved.per_device_batch or 1, MOST_INFERENCE_ROWS)
