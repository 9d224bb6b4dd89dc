"""From what a user gives to a job on the server."""

import uuid
from collections.abc import Mapping
from typing import Any

from hubtune.errors import ErrorCode, Refusal
from hubtune.sdk.connection import Connection
from hubtune.sdk.fields import as_json, changed
from hubtune.sdk.ids import read_job
from hubtune.sdk.uploads import local_paths, upload


def submit(
    connection: Connection,
    given: Mapping[str, Any],
    *,
    base: Mapping[str, Any],
    idempotency_key: str | None,
) -> Any:
    """`base` is a spec that the server has seen, so its paths are the server's."""
    spec = changed(base, as_json(given))
    if isinstance(spec.get("model"), str) and spec["model"].strip().startswith("job://"):
        spec["model"] = f"job://{read_job(connection, spec['model'])['id']}"
    key = idempotency_key or uuid.uuid4().hex
    if not (key.isascii() and key.isprintable() and key == key.strip()):
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            "An idempotency key is printable ASCII, with no space at its ends.",
            param="Idempotency-Key",
        )
    if paths := local_paths(given):
        connection.request("POST", "/jobs/check", json=spec)  # A misspelling costs no upload.
        spec |= {name: upload(connection, path).uri for name, path in paths.items()}
    return connection.request("POST", "/jobs", json=spec, headers={"Idempotency-Key": key})
