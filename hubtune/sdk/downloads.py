"""Fetching a job's artifacts. Nothing reaches its place before its SHA-256 is checked."""

import hashlib
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from hubtune.errors import ErrorCode, HubtuneError
from hubtune.sdk.connection import Connection, retrying
from hubtune.sdk.display import transfer_bar
from hubtune.views import Artifact

SAVED_MODEL = "saved_model.tar.gz"


def download_file(connection: Connection, job_id: str, artifact: Artifact, folder: Path) -> Path:
    with _checked_copy(connection, job_id, artifact, folder) as copy:
        return copy.replace(folder / Path(artifact.name).name)


def download_saved_model(
    connection: Connection, job_id: str, artifact: Artifact, folder: Path
) -> Path:
    with _checked_copy(connection, job_id, artifact, folder) as copy, tarfile.open(copy) as archive:
        archive.extractall(folder, filter="data")
    return folder


@contextmanager
def _checked_copy(
    connection: Connection, job_id: str, artifact: Artifact, folder: Path
) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".download-") as scratch:
        copy = Path(scratch) / "artifact"
        if retrying(lambda: _fetch(connection, job_id, artifact, copy)) != artifact.sha256:
            raise HubtuneError(
                ErrorCode.CHECKSUM_MISMATCH,
                f"{artifact.name} does not match its SHA-256, so it was not kept.",
                hint="Download it again. If that fails too, the server's copy is damaged.",
            )
        yield copy


def _fetch(connection: Connection, job_id: str, artifact: Artifact, destination: Path) -> str:
    digest = hashlib.sha256()
    with (
        connection.stream("GET", f"/jobs/{job_id}/artifacts/{quote(artifact.name)}") as response,
        destination.open("wb") as file,
        transfer_bar(f"Downloading {artifact.name}", artifact.size) as advance,
    ):
        for chunk in response.iter_bytes():
            file.write(chunk)
            digest.update(chunk)
            advance(len(chunk))
    return digest.hexdigest()
