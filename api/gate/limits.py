"""How much one key may ask for. Each API process keeps its own count."""

import math
import time

from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, HubtuneError, Refusal
from hubtune.store import queries

_RECOUNT_SECONDS = 1


class TooFast(HubtuneError):
    def __init__(self, per_minute: int, wait_seconds: float) -> None:
        super().__init__(
            ErrorCode.LIMIT_EXCEEDED,
            f"This key is over its limit of {per_minute:,} requests a minute.",
            hint="Slow down, or raise HUBTUNE_MAX_REQUESTS_PER_MINUTE on the server.",
        )
        self.retry_after = math.ceil(wait_seconds)


class RequestRate:
    """A token bucket for each key, which holds a minute's requests. For the event loop alone."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._full_at: dict[str, float] = {}

    def admit(self, key_id: str) -> None:
        moment = time.monotonic()
        owed = max(self._full_at.get(key_id, moment) - moment, 0) + 60 / self._per_minute
        if owed > 60:
            raise TooFast(self._per_minute, owed - 60)
        self._full_at[key_id] = moment + owed


class QueueLength:
    """Counting a long queue costs more than adding a job, so a recent count with room serves."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._counts: dict[str, tuple[float, int]] = {}

    def admit(self, session: Session, owner: str) -> None:
        """Call it with the new job already in the transaction."""
        counted_at, count = self._counts.get(owner, (-math.inf, 0))
        count += 1
        if count > self._limit or time.monotonic() - counted_at > _RECOUNT_SECONDS:
            counted_at, count = time.monotonic(), queries.waiting_count(session, owner)
        self._counts[owner] = counted_at, count
        if count > self._limit:
            raise Refusal(
                ErrorCode.LIMIT_EXCEEDED,
                f"{owner} already has {self._limit:,} jobs that are validating or queued.",
                hint="Wait for some, cancel some, or raise HUBTUNE_MAX_QUEUED_JOBS on the server.",
            )
