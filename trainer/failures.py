"""Whose fault an exception is, and what the user can do about it."""

import errno
import os
import re
from typing import Literal

import tensorflow as tf

from hubtune.errors import ErrorCode, ErrorInfo, HubtuneError, Unavailable
from hubtune.events import Failed
from hubtune.orders import Message, TrainOrder

from .training.batches import rows_per_pass
from .training.cluster import PEER_ERRORS
from .training.devices import replica_count

_DRIVER_ERRORS = (tf.errors.InternalError, tf.errors.UnknownError)
_STYLES = re.compile(r"\x1b\[\d*m")  # Keras puts its errors in bold.
_SEE_LOG = "The job's log has the traceback."


def summary_of(error: BaseException) -> str:
    """The cause alone: TensorFlow wraps it in pages of graph nodes and frames."""
    lines = [
        line.strip()
        for line in _STYLES.sub("", str(getattr(error, "message", error))).splitlines()
        if line.strip() and not line.strip().startswith(("[[", "File ", "^"))
    ]
    from_graph = isinstance(error, tf.errors.OpError) or lines[:1] == ["in user code:"]
    text = lines[-1] if lines and from_graph else " ".join(lines)
    return text[:400] or type(error).__name__


def describe_failure(error: Exception, order: Message | None) -> Failed:
    if isinstance(error, HubtuneError):
        return Failed(error=error.info, fault="host" if isinstance(error, Unavailable) else "job")
    cause = summary_of(error)
    # TensorFlow and safetensors report a full disk as text, under error types of their own.
    if isinstance(error, OSError) or os.strerror(errno.ENOSPC) in str(error):
        return _failed(
            "host",
            ErrorCode.STORAGE_FAILED,
            f"The worker could not use its disk: {cause}",
            "Free some space under the worker's HUBTUNE_HOME.",
        )
    if isinstance(error, MemoryError | tf.errors.ResourceExhaustedError):
        return _out_of_memory(order)
    if isinstance(order, TrainOrder) and order.cluster and isinstance(error, PEER_ERRORS):
        return _failed(
            "host",
            ErrorCode.PEER_LOST,
            f"Another member of the job stopped answering: {cause}",
            "Check that the workers can reach each other's addresses and ports.",
        )
    fault: Literal["host", "job"] = "host" if isinstance(error, _DRIVER_ERRORS) else "job"
    return _failed(fault, ErrorCode.TRAINER_FAILED, f"The trainer failed: {cause}", _SEE_LOG)


def _out_of_memory(order: Message | None) -> Failed:
    smaller = (
        "Lower `image_size` or `max_length`, use a mixed `precision`, or pick a smaller model."
    )
    if not isinstance(order, TrainOrder):
        return _failed("job", ErrorCode.OUT_OF_MEMORY, "The trainer ran out of memory.", smaller)
    resolved = order.resolved
    rows = rows_per_pass(resolved.batch_size, replica_count(order), resolved.accumulation_steps)
    if rows == 1:
        message = "A device ran out of memory with one example at a time."
        return _failed("job", ErrorCode.OUT_OF_MEMORY, message, smaller)
    message = f"A device ran out of memory with {rows} examples at a time."
    return _failed("memory", ErrorCode.OUT_OF_MEMORY, message, "Raise `accumulation_steps`.")


def _failed(
    fault: Literal["job", "host", "memory"], code: ErrorCode, message: str, hint: str
) -> Failed:
    return Failed(error=ErrorInfo(code=code, message=message, hint=hint), fault=fault)
