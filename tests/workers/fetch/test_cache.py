"""The cache is whole or absent, whatever happens to a fetch or to its files."""

import os
import random
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hubtune.workers.fetch import progress
from tests.workers.fetch.host import SAVED_MODEL, read_files, write_files

LARGE_MODEL = SAVED_MODEL | {"variables/data": random.Random(0).randbytes(300_000)}
ARCHIVE = "/archives/acme/net/1.tar.gz"
FETCH = """
import sys
from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.workers.fetch.inputs import fetch_inputs

spec, settings = JobSpec.model_validate_json(sys.argv[1]), Settings.model_validate_json(sys.argv[2])
fetch_inputs(spec, settings, None, print)
"""


@pytest.fixture
def handle(host, web, monkeypatch):
    monkeypatch.setattr(progress, "REPORT_EVERY_SECONDS", 0.02)
    return web.add_model("/acme/net/1", write_files(host.root / "large", LARGE_MODEL))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_killed_download_leaves_no_lock_and_resumes(host, web, handle):
    web.cut(ARCHIVE, 150_000, hold=threading.Event())
    spec = f'{{"model": "{handle}", "dataset": "{host.table}"}}'
    command = [sys.executable, "-c", FETCH, spec, host.settings.model_dump_json()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as fetching:
        try:
            wait_until(lambda: any(file.stat().st_size > 100_000 for file in host.cached_files()))
        finally:
            fetching.kill()
    assert read_files(host.model(handle)) == LARGE_MODEL
    assert web.requests_for(ARCHIVE)[-1].sent < 210_000
    assert len(host.cached_files()) == len(LARGE_MODEL) + 1  # And its seal.


def rewrite(file):
    file.write_bytes(b"x" * file.stat().st_size)
    os.utime(file, (0, 0))


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: (model / "variables/data").unlink(),
        lambda model: (model / "variables/data").write_bytes(b"short"),
        lambda model: rewrite(model / "saved_model.pb"),
        lambda model: (model / "stray").touch(),
        lambda model: (model.parents[1] / "seal").write_bytes(b"\xff"),
        lambda model: (model.parents[1] / "seal").unlink(),
        shutil.rmtree,
        lambda model: shutil.rmtree(model.parents[4]),
    ],
)
def test_a_damaged_entry_is_fetched_again(host, handle, damage):
    damage(host.model(handle))
    assert read_files(host.model(handle)) == LARGE_MODEL


def test_two_jobs_at_once_download_once_and_both_report(host, web):
    hold, reports = threading.Event(), []
    handle = web.add_model("/acme/net/1", host.saved_model, etag=False)
    archive = web.routes[ARCHIVE]
    web.routes[ARCHIVE] = lambda seen: hold.wait() and archive(seen)
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(host.model, handle, report=reports.append) for _ in range(2)]
        try:
            wait_until(lambda: any("waiting for another job" in text for text in reports))
        finally:
            hold.set()
    assert [read_files(job.result()) for job in jobs] == [SAVED_MODEL] * 2
    assert len(web.requests_for(ARCHIVE)) == 1


def test_a_cancel_does_not_wait_for_a_silent_server(host, web, handle):
    host.set(download_timeout_seconds=3600)
    hold, threads = threading.Event(), set()
    web.cut(ARCHIVE, 150_000, hold=hold)

    def report(text):
        threads.add(threading.current_thread())
        if text.startswith("Downloading 1.tar.gz: 146.5 KiB of"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        host.model(handle, report=report)
    assert threads == {threading.current_thread()}
    hold.set()
    assert read_files(host.model(handle)) == LARGE_MODEL
    assert len(web.requests_for(ARCHIVE)) == 2
