"""Sending local files and folders to the server."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hubtune.errors import ErrorCode, Refusal, Unavailable
from hubtune.sdk.archive import FolderArchive, read_chunks
from hubtune.sdk.connection import Connection, retrying
from hubtune.sdk.display import transfer_bar
from hubtune.views import Upload

_MODEL_FIELDS = ("model", "preprocessor")
_DATA_FIELDS = ("dataset", "validation_dataset", "test_dataset")
_URI = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


def local_paths(spec: dict[str, Any]) -> dict[str, Path]:
    """The fields of a spec that name something on this machine."""
    paths = {}
    for field in _MODEL_FIELDS + _DATA_FIELDS:
        value = spec.get(field)
        if not isinstance(value, str | os.PathLike):
            continue
        text = os.fspath(value)
        if not text.strip() or _URI.match(text.strip()):
            continue
        path = Path(text).expanduser()
        is_data = field in _DATA_FIELDS
        if path.exists():
            paths[field] = path
        # Any other model name may be a preset, which is the server's to judge.
        elif is_data or not isinstance(value, str) or text.startswith((".", "/", "~")):
            raise Refusal(
                ErrorCode.DATASET_NOT_FOUND if is_data else ErrorCode.MODEL_NOT_FOUND,
                f"There is no file or folder {path.absolute()} on this machine.",
                param=field,
                hint=f"Check `{field}`. For a path on the server's disk, write file:///the/path.",
            )
    return paths


def upload(connection: Connection, source: str | os.PathLike[str]) -> Upload:
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            archive = FolderArchive(path)
            name, size, chunks = f"{path.resolve().name}.tar", archive.size, archive.chunks
        else:
            name, size, chunks = path.name, path.stat().st_size, partial(read_chunks, path)
        return retrying(lambda: _send(connection, name, size, chunks))
    except OSError as error:
        raise Refusal(
            ErrorCode.INVALID_DATASET,
            f"Cannot read {error.filename or path}: {error.strerror}.",
            hint="Mend or remove it, and submit again.",
        ) from error


def _send(
    connection: Connection, name: str, size: int, chunks: Callable[[], Iterator[bytes]]
) -> Upload:
    digest = hashlib.sha256()
    with transfer_bar(f"Uploading {name}", size) as advance:

        def body() -> Iterator[bytes]:
            for chunk in chunks():
                digest.update(chunk)
                advance(len(chunk))
                yield chunk

        reply = connection.send(
            "POST",
            "/datasets",
            params={"filename": name},
            content=body(),
            headers={"Content-Type": "application/octet-stream", "Content-Length": str(size)},
            timeout=3600,  # The server answers once the file is in its artifact store.
        )
    stored = Upload.model_validate(reply)
    if stored.sha256 != digest.hexdigest():
        raise Unavailable(
            ErrorCode.CHECKSUM_MISMATCH, f"{name} was damaged on its way.", hint="Submit again."
        )
    return stored
