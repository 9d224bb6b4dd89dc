"""A file at an `http://` or `https://` URL."""

from pathlib import Path

from ..download import Request
from ..fetcher import Fetcher, Wanted


def claims(wanted: Wanted) -> bool:
    return wanted.scheme in ("http", "https")


def fetch(wanted: Wanted, fetcher: Fetcher) -> Path:
    with fetcher.slot(f"web {wanted.uri}") as slot:
        return fetcher.download(Request(wanted.uri), slot)
