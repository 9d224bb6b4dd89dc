"""Sending local files and folders to the server."""

import hashlib
import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hubtune.errors import ErrorCode, NotFound, Refusal, Unavailable
from hubtune.sdk.archive import FolderArchive, read_chunks
from hubtune.sdk.connection import Connection, parse
from hubtune.sdk.progress import transfer_bar
from hubtune.views import Upload

Chunks = Callable[[], Iterator[bytes]]

_MODEL_FIELDS = ("model", "preprocessor")
_SHARE_FIELDS = ("validation_dataset", "test_dataset")
_DATA_FIELDS = ("dataset", *_SHARE_FIELDS)
_SHARE = re.compile(r"0?\.\d+")
_URI = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


def local_paths(spec: Mapping[str, Any]) -> dict[str, Path]:
    """The fields of a spec that name something on this machine."""
    paths = {field: local_path(field, spec.get(field)) for field in _MODEL_FIELDS + _DATA_FIELDS}
    return {field: path for field, path in paths.items() if path}


def local_path(field: str, value: object, *, param: str | None = None) -> Path | None:
    if not isinstance(value, str | os.PathLike):
        return None
    text = os.fspath(value)
    if not text.strip() or _URI.match(text.strip()):
        return None
    if field in _SHARE_FIELDS and isinstance(value, str) and _SHARE.fullmatch(value):
        return None
    path = Path(text).expanduser()
    is_data = field in _DATA_FIELDS
    if path.exists():
        return path
    # Any other model name may be a preset, which is the server's to judge.
    if is_data or not isinstance(value, str) or text.startswith((".", "/", "~")):
        param = param or field
        raise Refusal(
            ErrorCode.DATASET_NOT_FOUND if is_data else ErrorCode.MODEL_NOT_FOUND,
            f"There is no file or folder {path.absolute()} on this machine.",
            param=param,
            hint=f"Check `{param}`. For a path on the server's disk, write file:///the/path.",
        )
    return None


def upload(connection: Connection, source: str | os.PathLike[str]) -> Upload:
    """Send a file or folder, unless the server has it already."""
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            archive = FolderArchive(path)
            name, size, chunks = f"{path.resolve().name}.tar", archive.size, archive.chunks
        else:
            name, size, chunks = path.name, path.stat().st_size, partial(read_chunks, path)
        name = name.encode(errors="replace").decode()  # A file's name need not be UTF-8.
        digest = hashlib.sha256()
        for chunk in _shown(f"Reading {name}", size, chunks):
            digest.update(chunk)
        sha256 = digest.hexdigest()
        return connection.retrying(lambda: _send(connection, name, size, sha256, chunks))
    except OSError as error:
        raise Refusal(
            ErrorCode.INVALID_DATASET,
            f"Cannot read {error.filename or path}: {error.strerror}.",
            hint="Mend or remove it, and submit again.",
        ) from error


def _shown(description: str, size: int, chunks: Chunks) -> Generator[bytes, None, None]:
    with transfer_bar(description, size) as bar:
        for chunk in chunks():
            yield chunk
            bar.advance(len(chunk))


def _send(connection: Connection, name: str, size: int, sha256: str, chunks: Chunks) -> Upload:
    with suppress(NotFound):
        return parse(Upload, connection.send("GET", f"/datasets/{sha256}/{quote(name, safe='')}"))
    with closing(_shown(f"Uploading {name}", size, chunks)) as body:
        reply = connection.send(
            "POST",
            "/datasets",
            params={"filename": name},
            content=body,
            headers={"Content-Type": "application/octet-stream", "Content-Length": str(size)},
            timeout=3600,  # The server answers once the file is in its artifact store.
        )
    stored = parse(Upload, reply)
    if stored.sha256 != sha256:
        raise Unavailable(
            ErrorCode.CHECKSUM_MISMATCH,
            f"{name} changed while it was being uploaded, or was damaged on its way.",
            hint="Submit again.",
        )
    return stored
