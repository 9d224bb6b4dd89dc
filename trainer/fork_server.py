"""A process that has imported TensorFlow, and forks a trainer for each request.

Its standard input is a packet socket, on which it says once that it is ready. A request holds
`{"environment", "group"}` and these descriptors: a socket for the answers, the trainer's three
standard streams, and any that the trainer should merely hold. The answers are the trainer's pid
with a pidfd, and later its exit status. `workers/process/forks.py` is the other side.

The server touches no device, so each fork starts CUDA for itself, with the GPUs that it was given.
"""

import json
import os
import signal
import socket
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from .process import import_libraries, main

_MOST_BYTES = 2**20
_MOST_DESCRIPTORS = 16


def serve() -> None:
    os.close(os.pidfd_open(os.getpid()))  # Before Linux 5.3, fail now and not after the imports.
    requests = socket.socket(fileno=os.dup(0))
    import_libraries()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the keepers.
    requests.send(b"ready")
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, _MOST_BYTES, _MOST_DESCRIPTORS)
        if not request:
            os._exit(0)
        if os.fork() == 0:
            try:
                requests.close()
                _keep(json.loads(request), descriptors)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(request: dict[str, Any], descriptors: list[int]) -> None:
    """Be the trainer's parent, as only that learns its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    answers, handed_on = socket.socket(fileno=descriptors[0]), descriptors[1:]
    if (pid := os.fork()) == 0:
        try:
            _become_trainer(request, answers, handed_on[:3])
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    for descriptor in handed_on:
        os.close(descriptor)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(OSError):
        answers.send(str(status).encode())


def _become_trainer(
    request: dict[str, Any], answers: socket.socket, streams: list[int]
) -> NoReturn:
    os.setpgid(0, request["group"])  # From here on, that group's guard ends it.
    with answers, os.fdopen(os.pidfd_open(os.getpid())) as itself:
        socket.send_fds(answers, [str(os.getpid()).encode()], [itself.fileno()])
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.update(request["environment"])
    main()
