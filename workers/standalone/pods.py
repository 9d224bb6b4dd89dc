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


class PodOffer(BaseModel):
    """What a pod brings to the job."""

    pod: str
    fingerprint: str
    """Of its settings, model and prepared examples."""
    gpus: int | None
    """None if it computes no gradients."""


class _Message(BaseModel):
    type: Literal["here", "ready", "start", "done", "failed"]
    text: str = ""
    offers: list[PodOffer] = []


class Pods:
    """This pod's connections to the others. Leaving the `with` block tells them how it ended."""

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
        self._messages: queue.SimpleQueue[tuple[socket.socket, _Message | None]] = (
            queue.SimpleQueue()
        )
        self._offers: list[PodOffer] = []
        self._done = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, PodFailed):
            self._broadcast(_Message(type="failed", text=str(error)))
        elif error:
            cause = str(error)[:_LONGEST_REASON] if isinstance(error, Exception) else "Interrupted."
            self._broadcast(_Message(type="failed", text=f"{self.name} failed: {cause}"))
        elif self.leads:
            self._broadcast(_Message(type="done"))
        else:
            while not self._done:
                self.check(_POLL_SECONDS)

    def meet(self) -> None:
        deadline = time.monotonic() + self._timeout
        if self.leads:
            self._accept_peers(deadline)
        else:
            self._join(deadline)

    def agree(self, offer: PodOffer) -> int:
        """Wait until every pod is ready to train the same thing. Gives the GPUs that each has."""
        if not self.leads:
            self._broadcast(_Message(type="ready", offers=[offer]))
            while not self._offers:
                self.check(_POLL_SECONDS)
            return self._offers[0].gpus or 0
        while len(self._offers) < len(self._peers):
            self.check(_POLL_SECONDS)
        agreed = common_offer([offer, *self._offers])
        self._broadcast(_Message(type="start", offers=[agreed]))
        return agreed.gpus or 0

    def check(self, wait: float = 0) -> None:
        """Raise if another pod has failed or gone."""
        with suppress(queue.Empty):
            while not self._done:
                self._handle(*self._messages.get(timeout=wait))
                wait = 0

    def _handle(self, connection: socket.socket, message: _Message | None) -> None:
        if connection not in self._peers:
            awaited = self._missing() if self.leads else []
            if message and message.type == "here" and message.text in awaited:
                self._peers[connection] = message.text
            else:  # A health probe, say.
                connection.close()
        elif message is None:
            raise PodFailed(
                ErrorCode.PEER_LOST, f"{self._describe(self._peers[connection])} has gone."
            )
        elif message.type == "failed":
            raise PodFailed(ErrorCode.PEER_LOST, message.text)
        else:
            self._offers += message.offers
            self._done = message.type == "done" and not self.leads

    def _missing(self) -> list[str]:
        return [name for name in self._addresses if name not in (self.name, *self._peers.values())]

    def _accept_peers(self, deadline: float) -> None:
        _, port = self._host_and_port(self.name)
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
                connection = socket.create_connection(self._host_and_port(self._leader), timeout=5)
                break
            except OSError as error:  # Its name resolves only once its pod runs.
                if time.monotonic() > deadline:
                    raise self._never_arrived([self._leader]) from error
                time.sleep(_POLL_SECONDS)
        self._peers[connection] = self._leader
        self._listen(connection)
        self._broadcast(_Message(type="here", text=self.name))

    def _listen(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

        def read() -> None:
            with suppress(OSError, ValidationError), connection.makefile("rb") as stream:
                while text := stream.readline(_LONGEST_LINE):
                    self._messages.put((connection, _Message.model_validate_json(text)))
            self._messages.put((connection, None))

        threading.Thread(target=read, daemon=True).start()

    def _broadcast(self, message: _Message) -> None:
        for connection in self._peers:
            with suppress(OSError):  # Its reader reports the loss.
                connection.sendall(message.model_dump_json().encode() + b"\n")

    def _host_and_port(self, name: str) -> tuple[str, int]:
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


def common_offer(offers: list[PodOffer]) -> PodOffer:
    """Pods that differ would hang in a collective, or train on a mixture without a word."""
    first = offers[0]
    if others := [offer.pod for offer in offers if offer.fingerprint != first.fingerprint]:
        names = ", ".join(sorted(others))
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"The settings, model or data of {names} differ from {first.pod}'s.",
            hint="Give every pod the same image, spec and files.",
        )
    computing = [offer for offer in offers if offer.gpus is not None]
    if len({offer.gpus for offer in computing}) > 1:
        counts = ", ".join(sorted(f"{offer.pod} has {offer.gpus}" for offer in computing))
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"The pods that train need equally many GPUs, but {counts}.",
            hint="Give them the same nvidia.com/gpu limit.",
        )
    return computing[0]
