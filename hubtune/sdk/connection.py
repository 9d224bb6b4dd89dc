"""HTTP to one server: the key, retries, paging, and error replies as exceptions."""

import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from hubtune.errors import (
    Conflict,
    ErrorCode,
    Forbidden,
    HubtuneError,
    NotFound,
    Refusal,
    Unauthorized,
    Unavailable,
)
from hubtune.views import ErrorBody

Reply = TypeVar("Reply")
View = TypeVar("View", bound=BaseModel)

TIMEOUT_SECONDS = 60.0
MAX_RETRIES = 3
LONG_OUTAGE_SECONDS = 600.0
"""How long work that is under way, such as waiting for a job, puts up with an absent server."""
FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 3.0
LONGEST_RETRY_AFTER_SECONDS = 60.0

_ERRORS: dict[int, type[HubtuneError]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    500: HubtuneError,
}


class Busy(Unavailable):
    """The server has said when to come back."""

    retry_after = 0.0


class Connection:
    def __init__(
        self,
        url: str,
        token: str | None,
        timeout: float = TIMEOUT_SECONDS,
        max_retries: int = MAX_RETRIES,
    ) -> None:
        self.url = url.rstrip("/")
        self._max_retries = max_retries
        self._http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
            trust_env=not is_loopback(url),  # A proxy cannot reach this machine's loopback.
            # Loading the certificates is slow, and plain HTTP, with no redirect, never uses them.
            verify=httpx2.URL(url).scheme != "http",
        )

    def close(self) -> None:
        self._http.close()

    def retrying(
        self,
        call: Callable[[], Reply],
        *,
        patience: float = 0,
        deadline: float = math.inf,
        notify: Callable[[Unavailable], None] = lambda _: None,
    ) -> Reply:
        """Repeat a call that is safe to repeat: a few times, and on for `patience` seconds.

        No try starts after `deadline`, a time of `time.monotonic`.
        """
        pause, patient_until = FIRST_PAUSE_SECONDS, math.inf
        tries = count()
        while True:
            try:
                return call()
            except Unavailable as error:
                now = time.monotonic()
                patient_until = min(patient_until, now + patience)
                if now >= deadline or (next(tries) >= self._max_retries and now >= patient_until):
                    raise
                notify(error)
                asked = error.retry_after if isinstance(error, Busy) else 0
            # The jitter keeps the clients of a restarted server from all coming back at once.
            time.sleep(min(max(asked, pause * random.uniform(0.75, 1)), deadline - now))
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._error_of(response)
                yield response
        except httpx2.TransportError as error:
            raise Unavailable(
                ErrorCode.UNAVAILABLE,
                f"No answer from {self.url}: {str(error).rstrip('.')}.",
                hint="Start a server with `hubtune serve`, or set HUBTUNE_URL to yours.",
            ) from error

    def send(self, method: str, path: str, **options: Any) -> Any:
        """Send once, and return the reply's JSON."""
        with self.stream(method, path, **options) as response:
            if not response.read():
                return None
            try:
                return response.json()
            except ValueError:
                raise self._error_of(response) from None

    def request(
        self, method: str, path: str, *, repeated: type[HubtuneError] | None = None, **options: Any
    ) -> Any:
        """Send with retries. A retry that gets `repeated` had only lost its reply: None then."""
        failures: list[Unavailable] = []
        try:
            return self.retrying(lambda: self.send(method, path, **options), notify=failures.append)
        except HubtuneError as error:
            if failures and repeated and isinstance(error, repeated):
                return None
            raise

    def items(
        self, view: type[View], path: str, *, patience: float = 0, **params: Any
    ) -> Iterator[View]:
        """Every item of a list, fetching pages as they are needed."""
        given = {name: value for name, value in params.items() if value is not None}
        while True:
            page = self.retrying(lambda: self.send("GET", path, params=given), patience=patience)
            yield from (parse(view, body) for body in page["data"])
            if not page["has_more"]:
                return
            given["after"] = page["data"][-1]["id"]

    def _error_of(self, response: httpx2.Response) -> HubtuneError:
        status = response.status_code
        usual = Unavailable if status in (408, 429) or status >= 500 else None
        try:
            info = ErrorBody.model_validate_json(response.content).error
            error = _ERRORS.get(status, usual or Refusal).from_info(info)
        except ValidationError:
            error = (usual or HubtuneError)(
                ErrorCode.LIMIT_EXCEEDED if status == 413 else ErrorCode.UNAVAILABLE,
                f"{self.url} answered {status} {response.reason_phrase}, and not as hubtune does.",
                hint="Check HUBTUNE_URL, and any proxy in front of the server.",
            )
        seconds = response.headers.get("Retry-After", "")
        if isinstance(error, Unavailable) and seconds.isdecimal():
            error = Busy.from_info(error.info)
            error.retry_after = min(float(seconds), LONGEST_RETRY_AFTER_SECONDS)
        return error


def parse(view: type[View], body: Any) -> View:
    try:
        return view.model_validate(body)
    except ValidationError as error:
        problem = error.errors()[0]
        raise HubtuneError(
            ErrorCode.UNKNOWN_SCHEMA,
            f"The server's reply cannot be read at {'.'.join(map(str, problem['loc']))}: "
            f"{problem['msg']}.",
            hint="Install the version of hubtune that the server runs.",
        ) from error


def is_loopback(url: str) -> bool:
    return httpx2.URL(url).host in ("127.0.0.1", "localhost", "::1")
