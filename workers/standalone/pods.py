"""How the pods of one `hubtune train` start together and end alike, with no server between them.

Each pod connects to the leader's own port before TensorFlow needs it. The leader then stops
listening, and the connections stay open to the end, so a pod's failure or death reaches the rest.
"""

import queue
import socket
import threading
import time
from contextlib import suppress
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from hubtune.errors import ErrorCode, HubtuneError, JobFailed, Refusal, Unavailable
from hubtune.orders import Cluster

_LONGEST_LINE = 65_536
_LONGEST_REASON = 4000
_POLL_SECONDS = 0.2
# A host that vanishes closes nothing. These notice within a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 4}


class Share(BaseModel):
    """What a pod brings to the job."""

    pod: str
    fingerprint: str
    """Of its settings, model and prepared examples."""
    gpus: int | None
    """None if it computes no gradients."""


class _Note(BaseModel):
    type: Literal["here", "ready", "start", "done", "failed"]
    text: str = ""
    shares: list[Share] = []


class Pods:
    """This pod's lines to the others. Leaving the `with` block tells them how it ended."""

    def __init__(self, cluster: Cluster) -> None:
        self._timeout = cluster.timeout_seconds
        self._addresses = {
            f"{kind} {index}": address
            for kind, addresses in cluster.tasks.items()
            for index, address in enumerate(addresses)
        }
        self._leader = "chief 0" if "chief" in cluster.tasks else "worker 0"
        [role] = cluster.roles
        self.name = f"{role.type} {role.index}"
        self.leads = self.name == self._leader
        self._peers: dict[socket.socket, str] = {}
        self._notes: queue.SimpleQueue[tuple[socket.socket, _Note | None]] = queue.SimpleQueue()
        self._shares: list[Share] = []
        self._done = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, PodFailed):
            self._tell(_Note(type="failed", text=str(error)))
        elif error:
            cause = str(error)[:_LONGEST_REASON] if isinstance(error, Exception) else "Interrupted."
            self._tell(_Note(type="failed", text=f"{self.name} failed: {cause}"))
        elif self.leads:
            self._tell(_Note(type="done"))
        else:
            while not self._done:
                self.check(_POLL_SECONDS)

    def meet(self) -> None:
        deadline = time.monotonic() + self._timeout
        if self.leads:
            self._call_roll(deadline)
        else:
            self._join(deadline)

    def agree(self, share: Share) -> int:
        """Wait until every pod is ready to train the same thing. Gives the GPUs that each has."""
        if not self.leads:
            self._tell(_Note(type="ready", shares=[share]))
            while not self._shares:
                self.check(_POLL_SECONDS)
            return self._shares[0].gpus or 0
        while len(self._shares) < len(self._peers):
            self.check(_POLL_SECONDS)
        agreed = common_share([share, *self._shares])
        self._tell(_Note(type="start", shares=[agreed]))
        return agreed.gpus or 0

    def check(self, wait: float = 0) -> None:
        """Raise if another pod has failed or gone."""
        with suppress(queue.Empty):
            while not self._done:
                self._heed(*self._notes.get(timeout=wait))
                wait = 0

    def _heed(self, line: socket.socket, note: _Note | None) -> None:
        if line not in self._peers:
            awaited = self._missing() if self.leads else []
            if note and note.type == "here" and note.text in awaited:
                self._peers[line] = note.text
            else:  # A health probe, say.
                line.close()
        elif note is None:
            raise PodFailed(ErrorCode.PEER_LOST, f"{self._describe(self._peers[line])} has gone.")
        elif note.type == "failed":
            raise PodFailed(ErrorCode.PEER_LOST, note.text)
        else:
            self._shares += note.shares
            self._done = note.type == "done" and not self.leads

    def _missing(self) -> list[str]:
        return [name for name in self._addresses if name not in (self.name, *self._peers.values())]

    def _call_roll(self, deadline: float) -> None:
        _, port = self._place(self.name)
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        try:
            listener = socket.create_server(("", port), family=family, dualstack_ipv6=both)
        except OSError as error:
            raise Unavailable(
                ErrorCode.UNAVAILABLE,
                f"Port {port} cannot be used: {error.strerror}.",
                hint="Free it, or give this task another port in TF_CONFIG.",
            ) from error
        with listener:
            listener.settimeout(_POLL_SECONDS)
            while missing := self._missing():
                if time.monotonic() > deadline:
                    raise self._never_arrived(missing)
                with suppress(TimeoutError):
                    self._listen(listener.accept()[0])
                self.check()

    def _join(self, deadline: float) -> None:
        while True:
            try:
                line = socket.create_connection(self._place(self._leader), timeout=5)
                break
            except OSError as error:  # Its name resolves only once its pod runs.
                if time.monotonic() > deadline:
                    raise self._never_arrived([self._leader]) from error
                time.sleep(_POLL_SECONDS)
        self._peers[line] = self._leader
        self._listen(line)
        self._tell(_Note(type="here", text=self.name))

    def _listen(self, line: socket.socket) -> None:
        line.settimeout(None)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                line.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

        def read() -> None:
            with suppress(OSError, ValidationError), line.makefile("rb") as stream:
                while text := stream.readline(_LONGEST_LINE):
                    self._notes.put((line, _Note.model_validate_json(text)))
            self._notes.put((line, None))

        threading.Thread(target=read, daemon=True).start()

    def _tell(self, note: _Note) -> None:
        for line in self._peers:
            with suppress(OSError):  # Its reader reports the loss.
                line.sendall(note.model_dump_json().encode() + b"\n")

    def _place(self, name: str) -> tuple[str, int]:
        host, _, port = self._addresses[name].rpartition(":")
        return host.strip("[]"), int(port)

    def _describe(self, name: str) -> str:
        return f"{name} at {self._addresses[name]}"

    def _never_arrived(self, names: list[str]) -> HubtuneError:
        return Unavailable(
            ErrorCode.PEER_LOST,
            f"{', '.join(map(self._describe, names))} did not arrive in {self._timeout:g} s.",
            hint="Check that it runs and is reachable, or raise HUBTUNE_PEER_TIMEOUT_SECONDS.",
        )


class PodFailed(JobFailed):
    """The cause lies with another pod."""


def common_share(shares: list[Share]) -> Share:
    """Pods that differ would hang in a collective, or train on a mixture without a word."""
    first = shares[0]
    if others := [share.pod for share in shares if share.fingerprint != first.fingerprint]:
        names = ", ".join(sorted(others))
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"The settings, model or data of {names} differ from {first.pod}'s.",
            hint="Give every pod the same image, spec and files.",
        )
    computing = [share for share in shares if share.gpus is not None]
    if len({share.gpus for share in computing}) > 1:
        counts = ", ".join(sorted(f"{share.pod} has {share.gpus}" for share in computing))
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"The pods that train need equally many GPUs, but {counts}.",
            hint="Give them the same nvidia.com/gpu limit.",
        )
    return computing[0]
