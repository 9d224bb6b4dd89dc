"""Network namespaces on a bridge of their own: hosts that share no loopback.

Nothing else is reachable from them, and the machine's own network is left as it is.
"""

import ctypes
import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest


class Host(NamedTuple):
    namespace: str
    address: str

    @property
    def launcher(self):
        return ["ip", "netns", "exec", self.namespace]

    def trainer_command(self, forked):
        return [*forked, f"{__name__}:become_trainer", json.dumps([self.namespace])]

    def set_link(self, state):
        _ip(f"-n {self.namespace} link set dev wire {state}")

    @contextmanager
    def entered(self):
        """This thread, and what it starts meanwhile, are on this host."""
        with Path("/proc/thread-self/ns/net").open() as home:
            _enter(self.namespace)
            try:
                yield
            finally:
                assert ctypes.CDLL(None).setns(home.fileno(), 0) == 0

    def bytes_sent(self):
        counter = "/sys/class/net/wire/statistics/tx_bytes"
        return int(subprocess.check_output([*self.launcher, "cat", counter]))


def become_trainer(namespace):
    """A fork starts in the fork server's namespace, and has one thread, so it can move whole."""
    from hubtune.trainer.process import main

    _enter(namespace)
    main()


def _enter(namespace):
    with Path("/var/run/netns", namespace).open() as file:
        assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True)


@contextmanager
def separate_hosts(count):
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("Network namespaces need root, and `ip` from iproute2.")
    hosts = [Host(f"hubtune-{uuid.uuid4().hex[:8]}", f"192.0.2.{n + 1}") for n in range(count)]
    with ExitStack() as stack:
        for host in hosts:
            try:
                _ip(f"netns add {host.namespace}")
            except subprocess.CalledProcessError as error:  # Root in a container may not.
                pytest.skip(f"A network namespace cannot be made: {error.stderr}")
            stack.callback(_ip, f"netns delete {host.namespace}")
        first = f"-n {hosts[0].namespace} link"
        _ip(f"{first} add name wire type bridge")
        for number, host in enumerate(hosts[1:]):
            _ip(f"{first} add name port{number} type veth peer name wire netns {host.namespace}")
            _ip(f"{first} set dev port{number} master wire up")
        for host in hosts:
            _ip(f"-n {host.namespace} address add {host.address}/24 dev wire")
            _ip(f"-n {host.namespace} link set dev wire up")
            _ip(f"-n {host.namespace} link set dev lo up")
        yield hosts
