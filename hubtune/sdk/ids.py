"""Finding a job by its id, or by the start of it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import quote

from hubtune.errors import ErrorCode, NotFound, Refusal
from hubtune.sdk.connection import Connection
from hubtune.views import JobView

MOST_NAMED = 5


def read_job(connection: Connection, given: str) -> Any:
    given = given.strip().removeprefix("job://")
    found = []
    if given.isascii() and given.isalnum():  # Anything else might name another route.
        with suppress(NotFound):
            return connection.request("GET", f"/jobs/{quote(given)}")
        found = [*ids_starting(connection, given, MOST_NAMED + 1)]
    if not found:
        raise NotFound(
            ErrorCode.NOT_FOUND, f"There is no job {given!r}.", hint="`hubtune jobs` lists them."
        )
    if len(found) > 1:
        more = " and more" * (len(found) > MOST_NAMED)
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"Several jobs start with {given!r}: {', '.join(found[:MOST_NAMED])}{more}.",
            hint="Give more of the id.",
        )
    return connection.request("GET", f"/jobs/{found[0]}")


def ids_starting(connection: Connection, prefix: str, limit: int) -> Iterator[str]:
    jobs = connection.items(JobView, "/jobs", id_prefix=prefix or None, limit=limit)
    return islice((job.id for job in jobs if job.id.startswith(prefix)), limit)
