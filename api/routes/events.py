"""A job's events, as a list and as a stream."""

import asyncio
from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import Header
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from hubtune.errors import NotFound, Unavailable
from hubtune.store import queries
from hubtune.store.database import Database
from hubtune.views import JobEvent, Page

from ..gate import guarded_router
from ..services import Use
from .parameters import LARGEST_ID, AfterNumber, ExistingJob, Limit

POLL_SECONDS = 0.25

router = guarded_router("Progress", "/jobs/{job_id}/events")


@router.get("")
def list_events(
    job: ExistingJob, services: Use, after: AfterNumber = 0, limit: Limit = 1000
) -> Page[JobEvent]:
    with services.database.read() as session:
        return queries.events(session, job, after=after, limit=limit)


@router.get("/stream", response_class=EventSourceResponse)
async def stream_events(
    job: ExistingJob,  # A 404 raised below would come after the 200.
    services: Use,
    after: AfterNumber = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_ID)] = None,
) -> AsyncIterable[ServerSentEvent]:
    """Every event after `Last-Event-ID` (or `after`), until the job ends."""
    if last_event_id is not None:
        after = last_event_id
    while True:
        try:
            ended, page = await run_in_threadpool(_read, services.database, job, after)
        except NotFound:
            return
        except Unavailable:
            ended, page = False, Page(data=[])
        for event in page.data:
            after = event.id
            yield ServerSentEvent(data=event, event=event.type, id=str(event.id))
        if not page.has_more:
            if ended:
                return
            await asyncio.sleep(POLL_SECONDS)


def _read(database: Database, job_id: str, after: int) -> tuple[bool, Page[JobEvent]]:
    with database.read() as session:
        # The state comes first: if it has ended, the event that says so is already there.
        ended = queries.job_state(session, job_id).ended
        return ended, queries.events(session, job_id, after=after, limit=500)
