import pytest


@pytest.fixture(autouse=True)
def _capped(memory_cap):
    pass
