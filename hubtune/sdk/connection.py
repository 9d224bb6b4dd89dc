"""HTTP to one server: the key, retries, paging, and error replies as exceptions."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx2
from pydantic import ValidationError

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

BRIEF_OUTAGE_SECONDS = 1.0
LONG_OUTAGE_SECONDS = 600.0
"""How long waiting for a job and following its events put up with a server that is away."""

_ERRORS: dict[int, type[HubtuneError]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    500: HubtuneError,
}


def retrying(call: Callable[[], Reply], patience: float = BRIEF_OUTAGE_SECONDS) -> Reply:
    """Repeat a call that is safe to repeat, while the server is away for up to `patience`."""
    deadline = time.monotonic() + patience
    pause = 0.2
    while True:
        try:
            return call()
        except Unavailable:
            if time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause = min(pause * 2, 3)


class Connection:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.rstrip("/")
        self._http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            # Reads must outlast the 15 s between the pings of an event stream.
            timeout=httpx2.Timeout(60, connect=10),
            trust_env=not is_loopback(url),  # A proxy cannot reach this machine's loopback.
        )

    def close(self) -> None:
        self._http.close()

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
                f"No answer from {self.url}: {error}.",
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

    def get(self, path: str, **params: Any) -> Any:
        given = {name: value for name, value in params.items() if value is not None}
        return retrying(lambda: self.send("GET", path, params=given))

    def items(self, path: str, **params: Any) -> Iterator[Any]:
        """Every item of a list, fetching pages as they are needed."""
        while True:
            page = self.get(path, **params)
            yield from page["data"]
            if not page["has_more"]:
                return
            params["after"] = page["data"][-1]["id"]

    def _error_of(self, response: httpx2.Response) -> HubtuneError:
        status = response.status_code
        passing = status == 429 or status > 500
        try:
            info = ErrorBody.model_validate_json(response.content).error
        except ValidationError:
            return (Unavailable if passing else HubtuneError)(
                ErrorCode.UNAVAILABLE,
                f"{self.url} answered {status}, and not as a hubtune server does.",
                hint="Check HUBTUNE_URL, and any proxy in front of the server.",
            )
        return _ERRORS.get(status, Unavailable if passing else Refusal).from_info(info)


def is_loopback(url: str) -> bool:
    return httpx2.URL(url).host in ("127.0.0.1", "localhost", "::1")
