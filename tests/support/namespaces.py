"""Two network namespaces joined by one veth pair: hosts that share no loopback.

Nothing else is reachable from them, and the machine's own network is left as it is.
"""

import ctypes
import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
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

    def bytes_sent(self):
        counter = "/sys/class/net/wire/statistics/tx_bytes"
        return int(subprocess.check_output([*self.launcher, "cat", counter]))


def become_trainer(namespace):
    """A fork starts in the fork server's namespace, and has one thread, so it can move whole."""
    from hubtune.trainer.process import main

    descriptor = os.open(f"/var/run/netns/{namespace}", os.O_RDONLY)
    assert ctypes.CDLL(None).setns(descriptor, 0) == 0
    main()


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True)


@contextmanager
def two_hosts():
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("Network namespaces need root, and `ip` from iproute2.")
    one, other = hosts = [Host(f"hubtune-{uuid.uuid4().hex[:8]}", f"192.0.2.{n}") for n in (1, 2)]
    with ExitStack() as stack:
        for host in hosts:
            try:
                _ip(f"netns add {host.namespace}")
            except subprocess.CalledProcessError as error:  # Root in a container may not.
                pytest.skip(f"A network namespace cannot be made: {error.stderr}")
            stack.callback(_ip, f"netns delete {host.namespace}")
        peer = f"peer name wire netns {other.namespace}"
        _ip(f"-n {one.namespace} link add name wire type veth {peer}")
        for host in hosts:
            _ip(f"-n {host.namespace} address add {host.address}/24 dev wire")
            _ip(f"-n {host.namespace} link set dev wire up")
            _ip(f"-n {host.namespace} link set dev lo up")
        yield hosts
