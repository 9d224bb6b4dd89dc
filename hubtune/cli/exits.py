"""The exit codes. Scripts rely on them."""

from enum import IntEnum


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    PARTLY_DONE = 3
    UNAVAILABLE = 4
    TIMED_OUT = 124
    INTERRUPTED = 130
