"""What a job and a sweep share: being read again, waited for, cancelled and deleted."""

import math
import time
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, PrivateAttr

from hubtune.errors import ErrorCode, ErrorInfo, JobFailed, NotFound, Unavailable
from hubtune.sdk.connection import LONG_OUTAGE_SECONDS, Connection, parse
from hubtune.sdk.progress import Bar, open_bar
from hubtune.views import JobState, WebhookDelivery

POLL_SECONDS = 0.5
SILENCE_SECONDS = 60
"""The server pings a stream every 15 s, so a connection that is silent for this long is dead."""


class Followed(BaseModel):
    _noun: ClassVar[str]
    _view: ClassVar[type[BaseModel]]
    _connection: Connection = PrivateAttr()

    if TYPE_CHECKING:  # The view has these fields.
        id: str
        state: JobState
        error: ErrorInfo | None = None

    def attach(self, connection: Connection) -> Self:
        self._connection = connection
        return self

    def __repr__(self) -> str:
        return f"<{self._noun.title()} {self.id} {self.state}>"

    def __str__(self) -> str:
        return repr(self)

    def refresh(self) -> Self:
        return self._update(self._connection.request("GET", self._path()))

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Self:
        """Wait until it succeeds, through pauses and restarts of the server.

        Raises `JobFailed` if it fails or is cancelled, and `TimeoutError` after `timeout` seconds.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        name = f"{self._noun.title()} {self.id}"
        with open_bar(shown=progress) as bar:
            while True:
                try:
                    self._refresh_patiently(bar, deadline)
                except Unavailable as error:
                    if time.monotonic() < deadline:
                        raise
                    raise TimeoutError(f"Waited {timeout:g} s. {error.message}") from error
                self._show(bar)
                if self.state.ended:
                    break
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"{name} is still {self.state} after {timeout:g} s.")
                time.sleep(min(POLL_SECONDS, left))
        if self.state == JobState.SUCCEEDED:
            return self
        if self.error:
            raise JobFailed.from_info(self.error)
        raise JobFailed(ErrorCode.CANCELLED, f"{name} was cancelled.")

    def cancel(self) -> Self:
        return self._update(self._connection.request("POST", self._path("/cancel")))

    def delete(self) -> None:
        """Remove it once it has ended, with all of its checkpoints and artifacts."""
        self._connection.request("DELETE", self._path(), repeated=NotFound)

    def webhooks(self) -> list[WebhookDelivery]:
        return [*self._connection.items(WebhookDelivery, self._path("/webhooks"))]

    def retry_webhooks(self) -> None:
        """Queue again, in order, those that have not arrived."""
        self._connection.request("POST", self._path("/webhooks/retry"))

    @abstractmethod
    def _show(self, bar: Bar) -> None: ...

    def _path(self, tail: str = "") -> str:
        return f"/{self._noun}s/{self.id}{tail}"

    def _refresh_patiently(self, bar: Bar | None = None, deadline: float = math.inf) -> Self:
        def read() -> Any:
            seconds = min(max(deadline - time.monotonic(), 5), SILENCE_SECONDS)
            return self._connection.send("GET", self._path(), timeout=seconds)

        def notify(error: Unavailable) -> None:
            if bar:
                bar.show(f"Waiting for the server. {error.message}", stage="away")

        return self._update(
            self._connection.retrying(
                read, patience=LONG_OUTAGE_SECONDS, deadline=deadline, notify=notify
            )
        )

    def _update(self, body: Any) -> Self:
        for name, value in parse(self._view, body):
            setattr(self, name, value)
        return self
