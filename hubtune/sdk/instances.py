"""Texts and image files as the predict route takes them, in requests of a modest size."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hubtune.errors import ErrorCode, Refusal

Instance = str | Path | bytes | Sequence[str] | dict[str, str]

BATCH_INSTANCES = 64
BATCH_BYTES = 8 * 2**20


def batches(instances: Iterable[Instance], *, images: bool) -> Iterator[list[Any]]:
    batch: list[Any] = []
    batch_size = 0
    for instance in instances:
        encoded = _encode(instance, images)
        size = len(str(encoded))
        if batch and (len(batch) == BATCH_INSTANCES or batch_size + size > BATCH_BYTES):
            yield batch
            batch, batch_size = [], 0
        batch.append(encoded)
        batch_size += size
    if batch:
        yield batch


def _encode(instance: Instance, images: bool) -> Any:
    if isinstance(instance, Path) or (images and isinstance(instance, str)):
        try:
            instance = Path(instance).expanduser().read_bytes()
        except OSError as error:
            raise Refusal(
                ErrorCode.INVALID_INSTANCE,
                f"Cannot read {error.filename}: {error.strerror}.",
                param="instances",
                hint="An image model takes the paths of image files, or their bytes.",
            ) from error
    if isinstance(instance, bytes):
        return {"b64": base64.b64encode(instance).decode()}
    return instance
