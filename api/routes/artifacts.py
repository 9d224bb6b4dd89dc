"""A job's exported files."""

from collections.abc import AsyncIterator
from typing import BinaryIO
from urllib.parse import quote

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from hubtune.store import queries
from hubtune.views import Artifact, Page

from ..gate import guarded_router
from ..services import Use
from .parameters import ExistingJob

CHUNK_BYTES = 2**20

router = guarded_router("Models", "/jobs/{job_id}/artifacts")


class FileStream(StreamingResponse):
    media_type = "application/octet-stream"


@router.get("")
def list_artifacts(job: ExistingJob, services: Use) -> Page[Artifact]:
    with services.database.read() as session:
        return Page(data=queries.artifacts(session, job))


@router.get("/{name}", response_class=FileStream)
def download_artifact(job: ExistingJob, name: str, services: Use) -> FileStream:
    """`saved_model.tar.gz` has `saved_model.pb` at its root. The ETag is the file's SHA-256."""
    with services.database.read() as session:
        artifact = queries.stored_artifact(session, job, name)
    headers = {
        "Content-Length": str(artifact.size),
        "Content-Disposition": f'attachment; filename="{quote(artifact.name)}"',
        "ETag": f'"{artifact.sha256}"',
    }
    return FileStream(_chunks(services.artifacts.open(artifact.key)), headers=headers)


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    with file:
        while chunk := await run_in_threadpool(file.read, CHUNK_BYTES):
            yield chunk
