"""The SDK's entry point."""

import os
import uuid
from collections.abc import Iterator
from itertools import islice
from typing import Any, Self
from urllib.parse import quote

from hubtune.errors import ErrorCode, NotFound
from hubtune.sdk.connection import Connection, retrying
from hubtune.sdk.discovery import find_server
from hubtune.sdk.job import Job
from hubtune.sdk.uploads import local_paths, upload
from hubtune.views import SignInLink, Upload, Worker

Source = str | os.PathLike[str]


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(
        self, model: Source, dataset: Source, *, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        """Submit a job. `fields` are those of the job spec, such as `gpus`.

        A plain local path is uploaded first; `file://` names a path on the server's disk.
        """
        given = {"model": model, "dataset": dataset, **fields}
        spec = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in given.items()
            if value is not None
        }
        if paths := local_paths(given):
            # A misspelt field should not cost an upload.
            retrying(lambda: self._connection.send("POST", "/jobs/check", json=spec))
            for name, path in paths.items():
                spec[name] = upload(self._connection, path).uri
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        body = retrying(lambda: self._connection.send("POST", "/jobs", json=spec, headers=headers))
        return Job.attached(self._connection, body)

    def get(self, job_id: str) -> Job:
        if not job_id.strip("."):  # The URL would name another route.
            raise NotFound(ErrorCode.NOT_FOUND, f"There is no job {job_id!r}.")
        body = self._connection.get(f"/jobs/{quote(job_id, safe='')}")
        return Job.attached(self._connection, body)

    def list(
        self,
        *,
        state: str | None = None,
        tag: str | None = None,
        owner: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Job]:
        """Jobs, newest first: all that match, or the first `limit`."""
        bodies = self._connection.items("/jobs", state=state, tag=tag, owner=owner)
        return (Job.attached(self._connection, body) for body in islice(bodies, limit))


class Datasets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def upload(self, path: Source) -> Upload:
        """Upload a file or folder once, to name its `uri` in any number of jobs."""
        return upload(self._connection, path)


class Workers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(self) -> list[Worker]:
        return [Worker.model_validate(body) for body in self._connection.items("/workers")]

    def drain(self, name: str) -> Worker:
        """Let a worker finish the jobs that it has, and give it no more."""
        return self._change(name, "drain")

    def enable(self, name: str) -> Worker:
        """Give a worker jobs again, also on devices that were set aside."""
        return self._change(name, "enable")

    def _change(self, name: str, action: str) -> Worker:
        if not name.strip(".") or "/" in name:  # The URL would name another route.
            raise NotFound(ErrorCode.NOT_FOUND, f"There is no worker {name!r}.")
        path = f"/workers/{quote(name, safe='')}/{action}"
        return Worker.model_validate(retrying(lambda: self._connection.send("POST", path)))


class Client:
    """`url` and `token` default to HUBTUNE_URL and HUBTUNE_TOKEN, then to the local server's."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(*find_server(url, token))
        self.url = self._connection.url
        self.jobs = Jobs(self._connection)
        self.datasets = Datasets(self._connection)
        self.workers = Workers(self._connection)

    def sign_in_link(self) -> SignInLink:
        """A link that signs a browser in to the dashboard, with this client's rights."""
        return SignInLink.model_validate(self._connection.send("POST", "/sign-in/links"))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
