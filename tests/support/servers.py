"""Real PostgreSQL and Redis servers on loopback, which tests can stop, freeze and restart."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from hubtune.settings import Settings
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import upgrade


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout=90, explain=lambda: ""):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Not met within {timeout} s. {explain()}"
        time.sleep(0.1)
    return value


class Service:
    """A process of the tests' own, with its output in a file."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, **options):
        self._command, self._log, self._options = [*map(str, command)], log, options
        self.process = None

    def ready(self):
        return True

    def output(self):
        return self._log.read_text(errors="replace")

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        return self

    def wait_until_ready(self):
        wait_for(lambda: self.process.poll() is not None or self.ready(), explain=self.output)
        assert self.process.poll() is None, self.output()
        return self

    def stop(self):
        self.thaw()
        self.process.send_signal(self.stop_signal)
        try:
            return self.process.wait(timeout=30)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start().wait_until_ready()

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def _family(self):
        return [psutil.Process(self.process.pid)]

    def _signal_all(self, number):
        if self.process.poll() is None:
            for process in self._family():
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


def unprivileged_in(folder):
    """Options for a process. PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres(Service):
    stop_signal = signal.SIGINT  # Does not wait for clients.

    def __init__(self, programs, folder):
        options = unprivileged_in(folder)
        data, self.port = folder / "data", free_port()
        initdb = [programs / "initdb", data, "-Uhubtune", "-Atrust", "-EUTF8", "--no-locale", "-N"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        command = [programs / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-k", ""]
        super().__init__([*command, "-p", self.port], folder / "log", **options)

    def url(self, name="postgres"):
        return f"postgresql://hubtune@127.0.0.1:{self.port}/{name}"

    def ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _family(self):
        [parent] = super()._family()
        return [parent, *parent.children()]


class Redis(Service):
    def __init__(self, program, folder):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = [program, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__(command, folder / "log", cwd=folder)

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def length_of(self, name):
        with redis.Redis.from_url(self.url) as client:
            return client.llen(name)

    def empty(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


def missing(name, install_line):
    message = f"{name} is not installed. Run: {install_line}"
    if os.environ.get("HUBTUNE_TEST_REQUIRE_SERVERS") == "1":
        pytest.fail(message)
    pytest.skip(message)


def _serving(kind, program):
    # Not pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="hubtune-test-") as folder:
        server = kind(program, Path(folder)).start()
        try:
            yield server.wait_until_ready()
        finally:
            server.stop()


def postgres_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb or missing("PostgreSQL", "sudo apt-get install postgresql")).resolve().parent


def redis_program():
    return shutil.which("redis-server") or missing("Redis", "sudo apt-get install redis-server")


@pytest.fixture(scope="session")
def postgres_server():
    yield from _serving(Postgres, postgres_programs())


@pytest.fixture(scope="session")
def redis_server():
    yield from _serving(Redis, redis_program())


@pytest.fixture(params=["sqlite", "postgresql"])
def store_settings(request, tmp_path):
    if request.param == "sqlite":
        return Settings(home=tmp_path / "home", database_url=None)
    url = request.getfixturevalue("postgres_server").new_database()
    return Settings(home=tmp_path / "home", database_url=url)


@pytest.fixture
def store(store_settings):
    """An empty, migrated database of each kind."""
    with closing(Database(store_settings)) as database:
        upgrade(database)
        yield database
