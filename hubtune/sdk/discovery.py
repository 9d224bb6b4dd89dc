"""Which server a client talks to, and with which key."""

from contextlib import suppress
from pathlib import Path

import httpx2

from hubtune.errors import ErrorCode, Refusal
from hubtune.sdk.connection import is_loopback
from hubtune.settings import Settings


def url_file(settings: Settings) -> Path:
    """Where a running `hubtune serve` leaves its address."""
    return settings.home / "url"


def find_server(url: str | None, token: str | None) -> tuple[str, str | None]:
    """Arguments come first, then `HUBTUNE_*` variables, then the server on this machine."""
    settings = Settings()
    local_url = _read(url_file(settings))
    if url is None:
        url = settings.url if "url" in settings.model_fields_set else local_url or settings.url
    url = _checked_url(url)
    if token is None and settings.token:
        token = settings.token.get_secret_value()
    # This machine's admin key is never sent to another machine.
    if token is None and (is_loopback(url) or url == local_url):
        token = _read(settings.token_file)
    if token is not None:
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise Refusal(
                ErrorCode.INVALID_SETTING,
                "The key holds characters that no key has.",
                param="HUBTUNE_TOKEN",
                hint="Copy it again from `hubtune token` on the server.",
            )
    return url, token


def _checked_url(url: str) -> str:
    url = url.strip().rstrip("/")
    with suppress(httpx2.InvalidURL):
        parts = httpx2.URL(url)
        if parts.scheme in ("http", "https") and parts.host:
            return url
    raise Refusal(
        ErrorCode.INVALID_SETTING,
        f"{url!r} is not a server's address.",
        param="HUBTUNE_URL",
        hint="Write HUBTUNE_URL like http://127.0.0.1:8000.",
    )


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None
