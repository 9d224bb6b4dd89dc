"""Parameters that several routes take."""

from typing import Annotated

from fastapi import Depends, Header, Query

from hubtune.store import queries

from ..services import Injected

LARGEST_ID = 2**31 - 1

Limit = Annotated[int, Query(ge=1, le=10_000, description="The most items in this page.")]
AfterId = Annotated[str | None, Query(description="The `id` of the last item already read.")]
AfterNumber = Annotated[
    int, Query(ge=0, le=LARGEST_ID, description="The `id` of the last item already read.")
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Sending the same key and spec again returns what the first request made.",
    ),
]


def _existing_job(job_id: str, services: Injected) -> str:
    with services.database.read() as session:
        queries.job_state(session, job_id)
    return job_id


ExistingJob = Annotated[str, Depends(_existing_job)]
