"""Reading users' files: why one cannot be read, and several at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .image_files import UnreadableImage

Given = TypeVar("Given")
Made = TypeVar("Made")

_MAX_IMAGE_BYTES = 2**30
_THREADS = min(8, os.cpu_count() or 1)


def file_fault(path: Path, max_bytes: int) -> str | None:
    if not path.is_file():
        return "it is a broken link, or not an ordinary file"
    if not os.access(path, os.R_OK):
        return "the worker's user may not read it"
    if path.stat().st_size > max_bytes:
        return f"it is larger than {max_bytes // 2**20:,} MiB"
    return None


def image_bytes(image: Path | bytes) -> bytes:
    if isinstance(image, bytes):
        return image
    if fault := file_fault(image, _MAX_IMAGE_BYTES):
        raise UnreadableImage(fault)
    return image.read_bytes()


def a_few_at_once(function: Callable[[Given], Made], items: Iterable[Given]) -> Iterator[Made]:
    """In order. Pillow lets other threads run while it decodes."""
    waiting: deque[Future[Made]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * _THREADS:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
