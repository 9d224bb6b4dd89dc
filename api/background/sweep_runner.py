"""Moves sweeps on. Every API process runs one; a database lock makes them take turns."""

import logging
from collections.abc import Hashable
from contextlib import suppress

from hubtune.background import Loop
from hubtune.errors import NotFound, Unavailable
from hubtune.scheduling.sweep_passes import advance, marks_of_live
from hubtune.settings import Settings
from hubtune.store.sql.database import Database

from .scheduler import Scheduler

log = logging.getLogger(__name__)


class SweepRunner(Loop):
    def __init__(self, database: Database, scheduler: Scheduler, settings: Settings) -> None:
        super().__init__("sweep runner", settings.schedule_seconds, at_once=True)
        self._database = database
        self._scheduler = scheduler
        self._usual_pause = settings.schedule_seconds
        self._seen: dict[str, Hashable] = {}
        self._is_alert = False

    def run_once(self) -> None:
        self._is_alert = False
        with suppress(Unavailable):  # The scheduler says so.
            with self._database.read() as session:  # On SQLite, even an idle write blocks others.
                marks = marks_of_live(session)
            self._seen = {
                sweep_id: mark
                for sweep_id, mark in marks.items()
                if self._seen.get(sweep_id) == mark or self._advance(sweep_id)
            }
            self._is_alert = bool(marks) and self._seen == marks

    def _advance(self, sweep_id: str) -> bool:
        try:
            with suppress(NotFound), self._database.write() as session:
                advance(session, sweep_id)
        except Unavailable:
            raise
        except Exception:  # It must not hold up the other sweeps.
            log.exception("A pass over sweep %s failed", sweep_id)
            return False
        self._scheduler.wake()  # A trial has freed a device, or is ready for one.
        return True

    def _pause(self, worked_seconds: float) -> None:
        # Workers cannot wake this loop, and a device may idle until it has looked.
        brief = max(self._usual_pause / 10, min(4 * worked_seconds, self._usual_pause))
        self._woken.wait(brief if self._is_alert else self._usual_pause)
