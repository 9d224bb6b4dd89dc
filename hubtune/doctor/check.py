"""What one check found."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str
    fix: str | None = None
