"""A cap on the memory of a test's own process. pytest-timeout caps its time."""

import resource

import psutil
import pytest

ROOM_BYTES = 2**30


@pytest.fixture
def memory_cap():
    """A guard that reads all of a huge input before refusing it gets a MemoryError."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    cap = psutil.Process().memory_info().data + ROOM_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (cap, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)
