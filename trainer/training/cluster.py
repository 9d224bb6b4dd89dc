"""Join the other processes of a job that spans hosts."""

import json
import os
import socket
import time

import tensorflow as tf

from hubtune.errors import ErrorCode, Unavailable
from hubtune.orders import Cluster, Role

from ..channel import Channel

PEER_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)

_LEAVING_SECONDS = 3

_servers: list[tf.distribute.Server] = []


def leader(cluster: Cluster) -> Role:
    return Role(type="chief" if "chief" in cluster.tasks else "worker", index=0)


def reports(cluster: Cluster | None) -> bool:
    return cluster is None or leader(cluster) in cluster.roles


def resolver_for(cluster: Cluster, role: Role) -> tf.distribute.cluster_resolver.ClusterResolver:
    _require_port(cluster, role)
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster.tasks, "task": role.model_dump()})
    return tf.distribute.cluster_resolver.TFConfigClusterResolver(rpc_layer="grpc")


def start_servers(cluster: Cluster) -> None:
    """Run this process's workers and parameter servers, which the chief drives."""
    os.environ["GRPC_FAIL_FAST"] = "use_caller"  # Lets a lost peer surface as an error.
    for role in cluster.roles:
        _require_port(cluster, role)
        if role.type != "chief":
            config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
            config.gpu_options.allow_growth = True
            # A worker blocks a thread for each tensor that it awaits from a server.
            config.inter_op_parallelism_threads = max(os.cpu_count() or 1, 4)
            if role.type == "ps":
                config.device_count["GPU"] = 0
            _servers.append(
                tf.distribute.Server(cluster.tasks, role.type, role.index, "grpc", config)
            )


def wait_for_peers(cluster: Cluster, *, but: Role) -> None:
    """TensorFlow would wait for ever, and without naming who is missing."""
    deadline = time.monotonic() + cluster.timeout_seconds
    missing = {
        address: f"{kind} {index} at {address}"
        for kind, addresses in cluster.tasks.items()
        for index, address in enumerate(addresses)
        if address != _address_of(cluster, but)
    }
    while missing := {address: name for address, name in missing.items() if _knock(address)}:
        if time.monotonic() > deadline:
            # A chief of parameter servers listens only once all the others do.
            names = [name for name in missing.values() if not name.startswith("chief")]
            raise Unavailable(
                ErrorCode.PEER_LOST,
                f"A member of the job did not arrive in {cluster.timeout_seconds:g} s: "
                f"{', '.join(names or missing.values())}.",
                hint="Check that the hosts can reach each other's addresses and ports. "
                "HUBTUNE_PEER_TIMEOUT_SECONDS sets this limit.",
            )
        time.sleep(0.2)


def leader_has_left(cluster: Cluster) -> bool:
    """An exiting process drops its connections one by one, so this gives it a moment."""
    deadline = time.monotonic() + _LEAVING_SECONDS
    while not isinstance(_knock(_address_of(cluster, leader(cluster))), ConnectionRefusedError):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True


def outlast_leader(cluster: Cluster, channel: Channel) -> None:
    """Stay while the leader may still read from this process."""
    while not leader_has_left(cluster):
        channel.show_life()


def _require_port(cluster: Cluster, role: Role) -> None:
    """TensorFlow says only that it "could not start gRPC server"."""
    address = _address_of(cluster, role)
    try:
        socket.create_server(("", int(address.rpartition(":")[2]))).close()
    except OSError as error:
        raise Unavailable(
            ErrorCode.UNAVAILABLE,
            f"The port of {address} cannot be used: {os.strerror(error.errno or 0)}.",
            hint="Keep other programs off the job's ports. On a worker, HUBTUNE_WORKER_FIRST_PORT "
            "and HUBTUNE_WORKER_LAST_PORT set them.",
        ) from error


def _address_of(cluster: Cluster, role: Role) -> str:
    return cluster.tasks[role.type][role.index]


def _knock(address: str) -> OSError | None:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except OSError as error:
        return error
    return None
