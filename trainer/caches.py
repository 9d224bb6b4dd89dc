"""Pixels, tokens and frozen features, kept on the host for later attempts and jobs.

A file is named by all that decides its content, so it is never stale. Trainers share the folder
with no lock: two that make the same file write the same thing, and an open file outlives its name.
"""

import hashlib
import json
import math
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubtune.fingerprint import code_fingerprint
from hubtune.orders import TrainOrder
from hubtune.reports import Resizing

_CHECK_BYTES = 4


class ArrayFile:
    """An array that is whole or absent."""

    def __init__(
        self, path: Path, scratch: Path, room: int, on_all_hosts: Callable[[bool], int] = bool
    ) -> None:
        self.draft = scratch / f"{path.name}.draft"
        """Where to write it, as a .npy file."""
        self._path, self._unshared = path, scratch / path.name
        self._room = room
        self._on_all_hosts = on_all_hosts

    def read(self) -> NDArray[Any] | None:
        """None unless every host has it: one that ran ahead would time out waiting for the rest."""
        array = self._read_here()
        return array if self._on_all_hosts(array is not None) else None

    def _read_here(self) -> NDArray[Any] | None:
        for path in (self._path, self._unshared):
            with suppress(FileNotFoundError, EOFError, ValueError):  # The last two: cut short.
                array = np.load(path, mmap_mode="r")
                os.utime(path)
                return np.asarray(array)
        return None

    def keep(self) -> NDArray[Any]:
        """Share the draft if there is room, and give it either way."""
        array = np.asarray(np.load(self.draft, mmap_mode="r"))
        if array.nbytes <= self._room:
            arriving = self._path.with_suffix(f".{os.getpid()}")
            with suppress(OSError):
                with Path(shutil.move(self.draft, arriving)).open("rb") as file:
                    os.fsync(file.fileno())
                arriving.rename(self._path)
            arriving.unlink(missing_ok=True)
        else:
            self.draft.rename(self._unshared)
        return array


class RowFile:
    """Rows of bytes, each written when first needed. A checksum tells a whole row from a hole."""

    def __init__(self, path: Path, shape: tuple[int, ...], room: int) -> None:
        self._shape = shape
        self._stride = _CHECK_BYTES + math.prod(shape)
        self._rows_with_room = room // self._stride
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        os.utime(self._file)

    def read(self, row: int) -> NDArray[np.uint8] | None:
        record = memoryview(os.pread(self._file, self._stride, row * self._stride))
        check, content = record[:_CHECK_BYTES], record[_CHECK_BYTES:]
        if len(record) < self._stride or check != _checksum(content):
            return None
        return np.frombuffer(content, np.uint8).reshape(self._shape)

    def write(self, row: int, values: NDArray[np.uint8]) -> None:
        if row < self._rows_with_room:
            content = values.tobytes()
            with suppress(OSError):  # On a full disk, the row is made again.
                os.pwritev(self._file, [_checksum(content), content], row * self._stride)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECK_BYTES)


class Caches:
    def __init__(self, order: TrainOrder, on_all_hosts: Callable[[bool], int] = bool) -> None:
        self._order = order
        self._on_all_hosts = on_all_hosts
        shared = order.resolved.data_digest and order.resolved.model_digest and order.cache
        if shared and not _can_write(shared.folder):  # As in a pod with a read-only home.
            shared = None
        self._folder = shared.folder if shared else order.work_dir
        self._folder.mkdir(parents=True, exist_ok=True)
        self._room = shutil.disk_usage(self._folder).free // 4
        if shared:
            self._room = min(self._room, shared.max_bytes // 2)
            _drop_oldest(self._folder, shared.max_bytes)

    def pixels(self, split: str, shape: tuple[int, ...], how: Resizing) -> RowFile:
        self._folder.mkdir(parents=True, exist_ok=True)  # Someone may have cleared the cache.
        return RowFile(self._path("pixels", split, shape, how.model_dump()), shape, self._room)

    def of_model(self, kind: str, split: str) -> ArrayFile:
        """Something that the pretrained model makes of a split."""
        decisive = {"model_digest", "preprocessor_digest", "image_size", "max_length", "precision"}
        decisive |= {"resizing", "pooling", "pairing"}
        path = self._path(kind, split, self._order.resolved.model_dump(include=decisive))
        return ArrayFile(path, self._order.work_dir, self._room, self._on_all_hosts)

    def _path(self, kind: str, *decisive: object) -> Path:
        key = json.dumps([code_fingerprint(), self._order.resolved.data_digest, *decisive])
        return self._folder / f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _can_write(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


def _drop_oldest(folder: Path, max_bytes: int) -> None:
    files = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            files.append((path.stat(), path))
    kept = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        if kept + (size := status.st_blocks * 512) > max_bytes:
            path.unlink(missing_ok=True)
        else:
            kept += size
