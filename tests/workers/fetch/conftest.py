import os

import pytest

from tests.support.web import WebServer, keep_to_loopback
from tests.workers.fetch.host import Host


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def storage():
    """A second host, as a hub redirects its files to."""
    with WebServer() as server:
        yield server


@pytest.fixture
def host(tmp_path, monkeypatch, web, memory_cap):
    """A worker with no credentials, that may reach `web`."""
    keep_to_loopback(monkeypatch)
    for name in list(os.environ):
        if name.startswith(("HUBTUNE_", "HF_", "HUGGING_", "KAGGLE_", "AWS_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return Host(tmp_path, allow_hosts=[web.host])
