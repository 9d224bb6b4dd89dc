"""A file at an `http://` or `https://` URL."""

from pathlib import Path

from ..download import Request
from ..fetcher import Fetcher, InputUri


def claims(wanted: InputUri) -> bool:
    return wanted.scheme in ("http", "https")


def fetch(wanted: InputUri, fetcher: Fetcher) -> Path:
    with fetcher.slot(f"web {wanted.uri}") as slot:
        return fetcher.download(Request(wanted.uri), slot)
