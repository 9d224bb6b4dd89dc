"""One poll of the database for all the event streams that this process serves."""

import asyncio
from collections import defaultdict

from fastapi.concurrency import run_in_threadpool

from hubtune.errors import Unavailable
from hubtune.store.event_feed import Cursor, NewEvents, events_after
from hubtune.store.sql.database import Database

POLL_SECONDS = 0.1


class EventWatch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: defaultdict[Cursor, set[asyncio.Future[NewEvents]]] = defaultdict(set)
        self._polling: asyncio.Task[None] | None = None

    async def next(self, cursor: Cursor) -> NewEvents:
        """Waits for events after the cursor, or for the job's end."""
        future: asyncio.Future[NewEvents] = asyncio.get_running_loop().create_future()
        self._waiting[cursor].add(future)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            return await future
        finally:
            self._waiting[cursor].remove(future)
            if not self._waiting[cursor]:
                del self._waiting[cursor]

    async def _poll(self) -> None:
        while self._waiting:
            try:
                found = await run_in_threadpool(self._read, list(self._waiting))
            except Exception as error:
                for future in [*set().union(*self._waiting.values())]:
                    if not future.done():
                        future.set_exception(error)
                found = {}
            for cursor, new in found.items():
                for future in self._waiting.get(cursor, ()):
                    if not future.done():
                        future.set_result(new)
            behind = any(new.has_more for new in found.values())
            await asyncio.sleep(POLL_SECONDS / 20 if behind else POLL_SECONDS)

    def _read(self, cursors: list[Cursor]) -> dict[Cursor, NewEvents]:
        try:
            with self._database.read() as session:
                return events_after(session, cursors)
        except Unavailable:  # The streams stay open until it is back.
            return {}
