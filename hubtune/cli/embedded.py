"""The API and one worker on this machine, started, kept up and stopped together."""

import fcntl
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from hubtune.cli import output
from hubtune.cli.processes import Children, command_for
from hubtune.errors import ErrorCode, HubtuneError, Refusal, Unavailable
from hubtune.sdk.connection import Connection
from hubtune.sdk.discovery import url_file
from hubtune.settings import Settings

FALLBACK_CPU_DEVICES = 2
START_SECONDS = 120
STOP_SECONDS = 60
"""For the worker to checkpoint its jobs. Past it, they resume from an earlier checkpoint."""
SHORTEST_LIFE_SECONDS = 10
"""A program that gives up sooner than this would only give up again."""


class AlreadyServing(Refusal):
    """Another `hubtune serve` uses this home."""


class PortTaken(Refusal):
    """Nothing can listen on that host and port."""


@dataclass
class _Program:
    name: str
    start: Callable[[], subprocess.Popen[bytes]]

    def __post_init__(self) -> None:
        self._launch()

    def _launch(self) -> None:
        self.process = self.start()
        self._started_at = time.monotonic()

    def keep_up(self) -> None:
        status = self.process.poll()
        if status is None:
            return
        if status > 0 and time.monotonic() - self._started_at < SHORTEST_LIFE_SECONDS:
            raise HubtuneError(
                ErrorCode.UNAVAILABLE,
                f"The {self.name} could not start.",
                hint="Its own message is above.",
            )
        output.note(f"The {self.name} ended with status {status}. Starting it again.")
        self._launch()


@contextmanager
def serving(host: str, port: int, cpu_devices: int | None) -> Iterator[str]:
    """Yield the server's URL once it answers. Port 0 takes any free port.

    Ctrl-C, SIGTERM and SIGHUP all reach the caller as KeyboardInterrupt.
    """
    settings = Settings()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)
    with _sole_use_of(settings), Children() as group:
        port = free_port(host, port)
        url = _url_of(host, port)
        env = dict(os.environ)
        if group.start(command_for("migrations"), env).wait():
            raise HubtuneError(
                ErrorCode.UNAVAILABLE,
                "The database could not be prepared.",
                hint="The reason is above.",
            )
        devices = (
            ("--fallback-cpu-devices", FALLBACK_CPU_DEVICES)
            if cpu_devices is None
            else ("--cpu-devices", cpu_devices)
        )
        api = command_for("api", "--host", host, "--port", port)
        programs = [
            _Program("worker", lambda: group.start(command_for("workers", *devices), env)),
            _Program("API", lambda: group.start(api, env)),
        ]
        try:
            _await_health(url, programs)
            url_file(settings).write_text(url)
            with _kept_up(programs):
                yield url
        finally:
            url_file(settings).unlink(missing_ok=True)
            _stop(programs)


def free_port(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise PortTaken(
            ErrorCode.INVALID_SETTING,
            f"Cannot listen on {host}, port {port}: {error.strerror}.",
            hint="Choose another with --port or --host.",
        ) from error


def _url_of(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _sole_use_of(settings: Settings) -> Iterator[None]:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (settings.home / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyServing(
                ErrorCode.INVALID_SETTING,
                f"Another hubtune server is using {settings.home}.",
                hint="Use that one, or give this one a HUBTUNE_HOME of its own.",
            ) from None
        yield


def _await_health(url: str, programs: list[_Program]) -> None:
    connection = Connection(url, None)
    deadline = time.monotonic() + START_SECONDS
    try:
        while True:
            for program in programs:
                program.keep_up()
            try:
                connection.send("GET", "/healthz")
                return
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.1)
    finally:
        connection.close()


@contextmanager
def _kept_up(programs: list[_Program]) -> Iterator[None]:
    """Restart programs that end. One that cannot start interrupts the caller with its error."""
    done = threading.Event()
    failures: list[HubtuneError] = []

    def watch() -> None:
        try:
            while not done.wait(0.5):
                for program in programs:
                    program.keep_up()
        except HubtuneError as error:
            failures.append(error)
            os.kill(os.getpid(), signal.SIGTERM)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        if failures:
            raise failures[0]


def _stop(programs: list[_Program]) -> None:
    """A second Ctrl-C, or the time running out, leaves the rest to the group's SIGKILL."""
    for program in programs:
        program.process.terminate()
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        for program in programs:
            program.process.wait(STOP_SECONDS)


def until_interrupted() -> None:
    while True:
        time.sleep(1)
