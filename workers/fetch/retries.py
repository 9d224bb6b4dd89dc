"""Trying again, with growing pauses."""

from collections.abc import Callable
from types import TracebackType

from hubtune.errors import ErrorCode, Unavailable
from hubtune.settings import Settings

from .progress import Progress

MAX_PAUSE_SECONDS = 300


class TransientError(Exception):
    """A failure that another try may not meet."""

    def __init__(self, reason: str, wait_seconds: float = 0) -> None:
        super().__init__(reason)
        self.wait_seconds = wait_seconds


class Retries:
    """For `while True: with retries: ...`. Raises Unavailable after the last try."""

    def __init__(
        self, name: str, settings: Settings, progress: Progress, give_up: Callable[[], bool]
    ) -> None:
        self._name = name
        self._settings = settings
        self._progress = progress
        self._give_up = give_up
        self._failures = 0
        self._furthest = 0

    @property
    def can_hurry(self) -> bool:
        """True on the first of several tries: a patient one can still follow."""
        return self._failures == 0 and self._settings.download_tries > 1

    def reached(self, position: int) -> None:
        """A try that gets further than all before it starts the count again."""
        if position > self._furthest:
            self._furthest, self._failures = position, 0

    def __enter__(self) -> None:
        self._progress.check()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, TransientError):
            return False
        self._failures += 1
        if self._failures >= self._settings.download_tries or self._give_up():
            raise Unavailable(
                ErrorCode.DOWNLOAD_FAILED,
                f"Could not download {self._name}: {str(error).rstrip('.')}.",
                hint="Check the address, and that the worker can reach it. The operator can raise "
                "HUBTUNE_DOWNLOAD_TIMEOUT_SECONDS and HUBTUNE_DOWNLOAD_TRIES.",
            ) from error
        pause = self._settings.download_backoff_seconds * 2 ** min(self._failures - 1, 16)
        self._progress.say(f"Trying {self._name} again: {error}")
        self._progress.sleep(min(max(pause, error.wait_seconds), MAX_PAUSE_SECONDS))
        return True
