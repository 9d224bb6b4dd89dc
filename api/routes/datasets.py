"""Uploads, streamed to disk and then kept in the artifact store under their digest."""

import hashlib
import re
from pathlib import Path, PureWindowsPath
from tempfile import NamedTemporaryFile
from typing import Annotated

from fastapi import Path as PathPart
from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from hubtune.errors import ErrorCode, Refusal, Unavailable
from hubtune.store.artifacts import ArtifactStore
from hubtune.views import Upload

from ..form_file import FormFile
from ..gate import guarded_router, size_limited
from ..services import Use

LONGEST_NAME_BYTES = 200

router = guarded_router("Data sets")

_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": _FORM},
        "application/octet-stream": {"schema": _BINARY},
    },
}


@router.post("/datasets", status_code=201, openapi_extra={"requestBody": _BODY})
async def upload_dataset(
    request: Request,
    services: Use,
    filename: Annotated[str | None, Query(description="Needed with a raw body.")] = None,
) -> Upload:
    """Upload a table, or an archive of a data set or a model. Name its `uri` in a job."""
    settings = services.settings
    request = size_limited(request, settings.max_upload_bytes, "HUBTUNE_MAX_UPLOAD_BYTES")
    form = FormFile.of(request.headers.get("Content-Type"))
    if form is None:
        _stored_name(filename)  # Before the upload, not after it.
    digest = hashlib.sha256()
    # Not the system's temporary folder, which may be memory.
    spool_dir = settings.home / "incoming"
    try:
        spool_dir.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=spool_dir) as spool:

            def write(chunk: bytes) -> None:
                content = form.feed(chunk) if form else chunk
                digest.update(content)
                spool.write(content)

            async for chunk in request.stream():
                await run_in_threadpool(write, chunk)
            spool.flush()
            sent_name = form.finish() if form else None
            name = _stored_name(filename or sent_name)
            return await run_in_threadpool(
                _keep, services.artifacts, Path(spool.name), digest.hexdigest(), name
            )
    except OSError as error:
        raise Unavailable(
            ErrorCode.STORAGE_FAILED,
            f"The server could not write the upload: {error.strerror}.",
            hint="Check that HUBTUNE_HOME has free space.",
        ) from error


@router.get("/datasets/{sha256}/{filename}")
def get_dataset(
    sha256: Annotated[str, PathPart(pattern="^[0-9a-f]{64}$")], filename: str, services: Use
) -> Upload:
    """200 if this file has been uploaded under this name, so that it need not be sent again."""
    name = _stored_name(filename)
    size = services.artifacts.size(f"uploads/{sha256}/{name}")
    return Upload(uri=f"upload://{sha256}/{name}", size=size, sha256=sha256)


def _stored_name(given: str | None) -> str:
    """The last part of the name, with nothing in it that a URI or a storage key would act on."""
    name = re.sub(r"[^\w.-]+", "_", PureWindowsPath(given or "").name.strip()).lstrip(".")
    if not name:
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            "The upload has no file name.",
            param="filename",
            hint="Add one, as in POST /datasets?filename=train.csv.",
        )
    return name.encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore")


def _keep(artifacts: ArtifactStore, path: Path, sha256: str, name: str) -> Upload:
    size = path.stat().st_size
    if size == 0:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"{name} is empty.", param="file")
    key = f"uploads/{sha256}/{name}"
    if not artifacts.exists(key):
        artifacts.put(key, path)
    return Upload(uri=f"upload://{sha256}/{name}", size=size, sha256=sha256)
