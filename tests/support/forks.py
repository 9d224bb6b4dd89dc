"""Real trainers without the seconds of imports: each is a fork of a process that has done them."""

import importlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


class ForkServer:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="forks")  # A socket's path must be short.
        self._socket = Path(self._folder.name) / "socket"
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.forks", self._socket],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        )
        assert self._process.stdout.readline() == b"ready\n"
        client = Path(__file__).with_name("fork_client.py")
        self.command = [sys.executable, "-IS", str(client), str(self._socket)]

    def call(self, function, *arguments):
        """Run `module:function` in a fork, and return what it returns, through JSON."""
        done = subprocess.run(
            [*self.command, function, json.dumps(arguments, default=str)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    def trainer_pid(self, client_pid):
        """The process that does the work of a process started with `command`."""
        return int(self._socket.with_name(str(client_pid)).read_text())

    def close(self):
        self._process.communicate()
        self._folder.cleanup()


def _become(request, streams):
    from hubtune.trainer.process import main

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(request["environment"])
    if not request["target"]:
        main()
    module, function = request["target"][0].split(":")
    arguments = json.loads(request["target"][1]) if request["target"][1:] else []
    result = getattr(importlib.import_module(module), function)(*arguments)
    print("\n" + json.dumps(result, default=lambda value: value.tolist()), flush=True)
    os._exit(0)


def _serve(path):
    from hubtune.trainer.process import import_libraries

    import_libraries()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(str(path))
    listener.listen()
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    selector.register(sys.stdin, selectors.EVENT_READ)
    children = {}
    print("ready", flush=True)
    while True:
        key, _ = selector.select()[0]
        if key.fileobj is sys.stdin:
            for pid in children:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        if key.fileobj is listener:
            connection, _ = listener.accept()
            message, streams, _, _ = socket.recv_fds(connection, 2**20, 3)
            if not message:
                connection.close()
                continue
            request = json.loads(message)
            if (pid := os.fork()) == 0:
                try:
                    for other, _ in (*children.values(), (connection, None), (listener, None)):
                        other.close()
                    _become(request, streams)
                except BaseException:
                    traceback.print_exc()
                os._exit(1)
            for stream in streams:
                os.close(stream)
            path.with_name(str(request["client"])).write_text(str(pid))
            children[pid] = connection, os.pidfd_open(pid)
            for each in children[pid]:
                selector.register(each, selectors.EVENT_READ, pid)
            with suppress(OSError):
                connection.send(str(pid).encode())
            continue
        # The child has ended, or its client has.
        connection, watcher = children.pop(key.data)
        os.kill(key.data, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(key.data, 0)[1])
        with suppress(OSError):
            connection.send(str(status).encode())
        selector.unregister(connection)
        selector.unregister(watcher)
        connection.close()
        os.close(watcher)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
