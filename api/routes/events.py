"""A job's events, as a list and as a stream."""

import time
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from hubtune.errors import Unauthorized, Unavailable
from hubtune.store import queries
from hubtune.store.event_feed import Cursor
from hubtune.store.sql.database import Database
from hubtune.views import JobEvent, Page

from ..gate.auth import authenticate
from ..gate.router import guarded_router
from ..services import Injected
from .parameters import LARGEST_ID, AfterNumber, ExistingJob, Limit

RECHECK_KEY_SECONDS = 30

router = guarded_router("Progress", "/jobs/{job_id}/events")


@router.get("")
def list_events(
    job: ExistingJob, services: Injected, after: AfterNumber = 0, limit: Limit = 1000
) -> Page[JobEvent]:
    with services.database.read() as session:
        return queries.events(session, job, after=after, limit=limit)


@router.get("/stream", response_class=EventSourceResponse)
async def stream_events(
    job: ExistingJob,  # A 404 raised below would come after the 200.
    request: Request,
    services: Injected,
    after: AfterNumber = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_ID)] = None,
) -> AsyncIterable[ServerSentEvent]:
    """Every event after `Last-Event-ID` (or `after`), until the job ends."""
    if last_event_id is not None:
        after = last_event_id
    checked_at = time.monotonic()
    while True:
        new = await services.events.next(Cursor(job, after))
        if time.monotonic() - checked_at > RECHECK_KEY_SECONDS:
            if await run_in_threadpool(_is_revoked, request, services.database):
                return
            checked_at = time.monotonic()
        for event in new.events:
            after = event.id
            yield ServerSentEvent(data=event, event=event.type, id=str(event.id))
        if new.ended:
            return


def _is_revoked(request: Request, database: Database) -> bool:
    try:
        with suppress(Unavailable):
            authenticate(request, database)
    except Unauthorized:
        return True
    return False
