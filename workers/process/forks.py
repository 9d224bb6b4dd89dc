"""Trainers that pay for no import: forks of a waiting process. See `trainer/fork_server.py`."""

import json
import logging
import os
import selectors
import signal
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from hubtune.process_group import ProcessGroup

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 10


class Fork:
    """As much of a `Popen` as a trainer needs, for a process that is not our child."""

    def __init__(self, answers: socket.socket, ends: Sequence[int]) -> None:
        answers.settimeout(_ANSWER_SECONDS)
        pid, descriptors, _, _ = socket.recv_fds(answers, 32, 1)
        if not descriptors:
            raise ConnectionError("the fork ended at once")
        self.pid, self._pidfd = int(pid), descriptors[0]
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(os.dup(end), mode) for end, mode in zip(ends, ("wb", "rb", "rb"), strict=True)
        )
        self._answers = answers
        self._status: int | None = None

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout: float | None = None) -> int:
        if self._status is None:
            with selectors.PollSelector() as selector:
                selector.register(self._pidfd, selectors.EVENT_READ)
                if not selector.select(timeout):
                    raise subprocess.TimeoutExpired("trainer", timeout or 0)
            self._status = -signal.SIGKILL  # Unless its parent lives to tell.
            with self._answers, suppress(OSError, ValueError):
                self._status = int(self._answers.recv(32))
            os.close(self._pidfd)
        return self._status

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, number)


class ForkServer:
    _ready: bool
    _requests: socket.socket

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._command = [*command, "--fork-server"]
        self._environment = environment
        self._lock = threading.Lock()
        self._start()

    def fork(
        self, environment: Mapping[str, str], group: int, inherits: Sequence[int]
    ) -> Fork | None:
        """None while the server is importing, and if it has died. It is then started again."""
        request = json.dumps({"environment": environment, "group": group}).encode()
        with self._lock:
            try:
                self._ready = self._ready or bool(self._requests.recv(32))
                return self._ask(request, inherits)
            except BlockingIOError:
                return None
            except OSError as error:
                log.warning("The waiting trainer is gone (%s), and is started again.", error)
                self.close()
                self._start()
                return None

    def close(self) -> None:
        """Running forks carry on."""
        self._group.kill()
        self._process.wait()
        self._group.close()
        self._requests.close()

    def _start(self) -> None:
        self._ready = False
        self._group = ProcessGroup()
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._requests.setblocking(False)
        with theirs:
            self._process = subprocess.Popen(
                self._command,
                stdin=theirs.fileno(),
                env=self._environment,
                process_group=self._group.id,
            )

    def _ask(self, request: bytes, inherits: Sequence[int]) -> Fork:
        answers, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ExitStack() as unless_kept, ExitStack() as ends:
            unless_kept.enter_context(answers)
            orders, events, lines = pipes = os.pipe(), os.pipe(), os.pipe()
            for end in (end for pipe in pipes for end in pipe):
                ends.callback(os.close, end)
            with theirs:
                sent = [theirs.fileno(), orders[0], events[1], lines[1], *inherits]
                socket.send_fds(self._requests, [request], sent)
            fork = Fork(answers, [orders[1], events[0], lines[0]])
            unless_kept.pop_all()
        return fork
