"""Sends the webhook deliveries that are due. Every API process runs one."""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress

from hubtune.background import Loop
from hubtune.errors import Unavailable
from hubtune.guards.hosts import HostPolicy
from hubtune.settings import Settings
from hubtune.store import webhooks
from hubtune.store.sql.database import Database
from hubtune.store.sql.tables import Delivery

from .webhook_request import post

log = logging.getLogger(__name__)

# Each try has a thread of its own, and a slow receiver can take only a few of them.
MOST_AT_ONCE = 200
MOST_FOR_A_RECEIVER = 4
_LEAST_PAUSE_SECONDS = 0.05  # Every request that changes a job wakes the sender.


class WebhookSender(Loop):
    def __init__(self, database: Database, settings: Settings) -> None:
        super().__init__("webhook sender", settings.schedule_seconds, at_once=True)
        self._database = database
        self._settings = settings
        self._policy = HostPolicy(settings.allow_hosts)
        self._tries: dict[threading.Thread, str] = {}
        """The receiver of each try under way."""

    def stop(self) -> None:
        """A try that is cut short is made again when its lease ends."""
        deadline = time.monotonic() + 2
        super().stop()
        for thread in self._tries.copy():
            thread.join(timeout=deadline - time.monotonic())

    def run_once(self) -> None:
        with suppress(Unavailable):  # The scheduler says so.
            while not self._stopping.is_set() and self._start_next():
                pass

    def _pause(self, worked_seconds: float) -> None:
        time.sleep(_LEAST_PAUSE_SECONDS)
        super()._pause(worked_seconds)

    def _start_next(self) -> bool:
        under_way = Counter(self._tries.copy().values())
        if under_way.total() >= MOST_AT_ONCE:
            return False
        busy = [receiver for receiver, count in under_way.items() if count >= MOST_FOR_A_RECEIVER]
        with self._database.read() as session:  # On SQLite, even an idle write blocks all others.
            if not webhooks.any_due(session, busy):
                return False
        lease = self._settings.webhook_timeout_seconds + self._settings.database_timeout_seconds
        with self._database.write() as session:
            delivery = webhooks.claim_next(session, busy, lease)
            if delivery is None:
                return False
            secrets = webhooks.secrets_of(session, delivery.owner)
        thread = threading.Thread(target=self._try, args=[delivery, secrets], daemon=True)
        self._tries[thread] = delivery.receiver
        thread.start()
        return True

    def _try(self, delivery: Delivery, secrets: list[str]) -> None:
        try:
            answer = self._answer_to(delivery, secrets)
            with self._database.write() as session:
                webhooks.record(session, delivery, answer, self._settings)
        except Unavailable:
            log.warning("A webhook of job %s will be sent again.", delivery.job_id)
        finally:
            del self._tries[threading.current_thread()]
            self.wake()

    def _answer_to(self, delivery: Delivery, secrets: list[str]) -> webhooks.TryResult:
        try:
            return post(delivery, secrets, self._policy, self._settings.webhook_timeout_seconds)
        except Exception as error:  # Its message may quote the URL, so it is not logged.
            return webhooks.TryResult(error=f"The request failed ({type(error).__name__}).")
