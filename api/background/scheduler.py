"""The scheduling loop. Every API process runs one; a database lock makes them take turns."""

import time
from datetime import UTC, datetime

from hubtune.background import Loop
from hubtune.broker import Sender
from hubtune.scheduling.passes import run_pass
from hubtune.settings import Settings
from hubtune.store.sql.database import Database, now

from .webhook_sender import WebhookSender

_LEAST_PAUSE_SECONDS = 0.02
_ALERT_SECONDS = 10


class Scheduler(Loop):
    def __init__(self, database: Database, settings: Settings) -> None:
        super().__init__("scheduler", settings.schedule_seconds, at_once=True)
        self._database = database
        self._settings = settings
        self._sender = Sender(settings)
        self._webhooks = WebhookSender(database, settings)
        self._answering_since = self._reached_at = datetime.min.replace(tzinfo=UTC)
        self._alert_until = 0.0

    def start(self) -> None:
        self._sender.start()
        self._webhooks.start()
        super().start()

    def stop(self) -> None:
        super().stop()
        self._webhooks.stop()
        self._sender.stop()

    def wake(self) -> None:
        """Run a pass soon. Call it after committing a change; it never blocks."""
        super().wake()
        self._webhooks.wake()

    def announce_prediction(self, worker: str) -> None:
        """Tell a worker that a committed prediction awaits it. It never blocks."""
        self._sender.announce_prediction(worker)

    def _pause(self, worked_seconds: float) -> None:
        pause = self._settings.schedule_seconds
        # In a burst of requests, passes get a tenth of the time.
        self._stopping.wait(max(_LEAST_PAUSE_SECONDS, min(9 * worked_seconds, pause)))
        # Workers cannot wake this loop, and a small job is validated in seconds.
        if time.monotonic() < self._alert_until:
            pause /= 10
        if self._woken.wait(pause):
            self._alert_until = time.monotonic() + _ALERT_SECONDS

    def run_once(self) -> None:
        with self._database.write() as session:
            expire = self._workers_could_renew(now(session))
            members = run_pass(session, self._settings, expire=expire)
            ended_at = now(session)
            if not self._workers_could_renew(ended_at) and expire:  # It froze during the pass.
                session.rollback()
                members = []
        self._reached_at = ended_at
        for member in members:
            self._sender.announce_member(member.worker, member.id)

    def _workers_could_renew(self, moment: datetime) -> bool:
        """Whether the database has been answering for a whole lease, as far as we have seen.

        By its own clock, which times the leases: a jump of that, as after a sleep, is a gap too.
        """
        lease, gap = self._settings.lease_seconds, abs(moment - self._reached_at)
        if gap.total_seconds() > self._settings.schedule_seconds + lease / 2:
            self._answering_since = moment
        return (moment - self._answering_since).total_seconds() > lease
