"""One try at a webhook: where it may go, its signature, and what its answer means."""

import base64
import hmac
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2

from hubtune.errors import ErrorCode, Refusal
from hubtune.guards.client import guarded_client, refuse_early
from hubtune.guards.hosts import HostPolicy
from hubtune.store.sql.tables import Delivery
from hubtune.store.webhooks import SECRET_PREFIX, TryResult

# At INFO it logs each URL whole, and a webhook's may hold a password or a token.
logging.getLogger("httpx2").setLevel(logging.WARNING)


def check_url(url: str, policy: HostPolicy) -> None:
    """Refuse a `webhook_url` that is sure to fail. No message quotes more of it than its host."""
    try:
        urlsplit(url)
        refuse_early(httpx2.URL(url), policy)
    except (ValueError, httpx2.InvalidURL, Refusal) as error:
        if isinstance(error, Refusal) and error.code == ErrorCode.HOST_NOT_ALLOWED:
            raise Refusal(error.code, error.message, param="webhook_url", hint=error.hint) from None
        raise Refusal(
            ErrorCode.INVALID_URI,
            "`webhook_url` is not a web address.",
            param="webhook_url",
            hint="Write it as https://HOST/PATH, and percent-encode any password in it.",
        ) from None


def post(
    delivery: Delivery, secrets: Sequence[str], policy: HostPolicy, seconds: float
) -> TryResult:
    headers = _signed_headers(f"msg_{delivery.job_id}_{delivery.id}", delivery.body, secrets)
    began = time.monotonic()
    try:
        with (
            _deadline(seconds) as trace,
            guarded_client(policy, seconds) as client,
            client.stream(  # The answer's body is never read, and no redirect is followed.
                "POST",
                delivery.url,
                content=delivery.body,
                headers=headers,
                extensions={"trace": trace},
            ) as response,
        ):
            return _judge(response)
    except Refusal as error:
        return TryResult(error=str(error))
    except httpx2.HTTPError as error:
        if isinstance(error, httpx2.TimeoutException) or time.monotonic() - began >= seconds:
            return TryResult(error=f"The receiver did not answer within {seconds:g} s.")
        if isinstance(error, httpx2.ConnectError):
            return TryResult(error=f"Could not connect to {delivery.receiver}: {error}")
        # Its message may quote what came back, which the job's owner might not otherwise see.
        return TryResult(error=f"The receiver gave no HTTP answer ({type(error).__name__}).")


def _signed_headers(message_id: str, body: str, secrets: Sequence[str]) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signed = f"{message_id}.{timestamp}.{body}".encode()
    keys = [base64.b64decode(secret.removeprefix(SECRET_PREFIX)) for secret in secrets]
    signatures = [base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys]
    return {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }


def _judge(response: httpx2.Response) -> TryResult:
    status = response.status_code
    if response.is_success:
        return TryResult(status)
    error = f"The receiver answered {status}."
    if response.is_redirect:
        error += " Redirects are not followed: give the final URL."
    wait = response.headers.get("Retry-After", "")
    return TryResult(status, error, float(wait) if wait.isdecimal() else 0)


@contextmanager
def _deadline(seconds: float) -> Iterator[Callable[[str, dict[str, Any]], None]]:
    """Yields a trace hook that cuts the connection. httpx2's timeouts restart with every byte."""
    sockets: list[socket.socket] = []
    passed = threading.Event()

    def cut() -> None:
        passed.set()
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def trace(event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.started" and passed.is_set():
            raise httpx2.ConnectTimeout("No time is left for the host's other addresses.")
        if event == "connection.connect_tcp.complete":  # A copy, as TLS detaches the original.
            sockets.append(details["return_value"].get_extra_info("socket").dup())
            if passed.is_set():
                cut()

    timer = threading.Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield trace
    finally:
        timer.cancel()
        timer.join()
        for each in sockets:
            each.close()
