import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

import hubtune
from tests.api.service import eventually

SERVE = [sys.executable, "-c", "from hubtune.cli.main import main; main()", "serve"]


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HUBTUNE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HUBTUNE_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@contextmanager
def serving():
    command = [*SERVE, "--port", "0", "--cpu-devices", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "is serving" in process.stdout.readline()
            with hubtune.Client() as client:
                (worker,) = eventually(client.workers.list)
                assert [device.name for device in worker.devices] == ["cpu:0", "cpu:1"]
            yield process
        finally:
            process.kill()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.full), signal.SIGKILL]
)
def test_no_process_outlives_serve(ending):
    with serving() as process:
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 2
        process.send_signal(ending)
        assert process.wait() == (-ending if ending == signal.SIGKILL else 0)
        eventually(lambda: all(map(is_gone, children)))


@pytest.mark.full
def test_a_killed_api_comes_back_and_a_second_server_is_refused():
    with serving() as process, hubtune.Client() as client:
        second = subprocess.run([*SERVE, "--port", "0"], capture_output=True, text=True)
        assert (second.returncode, "Another hubtune server" in second.stderr) == (1, True)
        children = psutil.Process(process.pid).children()
        (api,) = [child for child in children if "hubtune.api" in child.cmdline()]
        api.kill()

        def answers():
            with suppress(hubtune.Unavailable):
                return is_gone(api) and client.workers.list()

        assert eventually(answers)


def test_jobs_cannot_read_the_folder_that_serve_starts_in(tmp_path):
    (private := tmp_path / "private.csv").write_text("text,label")
    with serving(), hubtune.Client() as client, pytest.raises(hubtune.HubtuneError) as refused:
        client.jobs.create(tmp_path.as_uri(), private.as_uri()).wait(progress=False)

    assert refused.value.code == "path_not_allowed"


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        ended = subprocess.run([*SERVE, "--port", port], capture_output=True, text=True)
    assert ended.returncode == 1
    assert port in ended.stderr
    assert "--port" in ended.stderr
