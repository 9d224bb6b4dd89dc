"""Join the other processes of a job that spans hosts."""

import json
import os
import socket
import time

import tensorflow as tf

from hubtune.orders import Cluster, Role

from ..channel import Channel

PEER_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)

_servers: list[tf.distribute.Server] = []


def leader(cluster: Cluster) -> Role:
    return Role(type="chief" if "chief" in cluster.tasks else "worker", index=0)


def reports(cluster: Cluster | None) -> bool:
    return cluster is None or leader(cluster) in cluster.roles


def resolver_for(cluster: Cluster, role: Role) -> tf.distribute.cluster_resolver.ClusterResolver:
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster.tasks, "task": role.model_dump()})
    return tf.distribute.cluster_resolver.TFConfigClusterResolver(rpc_layer="grpc")


def start_servers(cluster: Cluster) -> None:
    """Run this process's workers and parameter servers, which the chief drives."""
    os.environ["GRPC_FAIL_FAST"] = "use_caller"  # Lets a lost peer surface as an error.
    for role in cluster.roles:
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
    peers = {address for addresses in cluster.tasks.values() for address in addresses}
    for address in sorted(peers - {_address_of(cluster, but)}):
        while error := _knock(address):
            if time.monotonic() > deadline:
                message = f"{address} did not answer in {cluster.timeout_seconds:g} s: {error}"
                raise tf.errors.DeadlineExceededError(None, None, message)
            time.sleep(0.2)


def leader_has_left(cluster: Cluster) -> bool:
    return isinstance(_knock(_address_of(cluster, leader(cluster))), ConnectionRefusedError)


def outlast_leader(cluster: Cluster, channel: Channel) -> None:
    """Stay while the leader may still read from this process."""
    while not leader_has_left(cluster):
        channel.show_life()
        time.sleep(0.5)


def _address_of(cluster: Cluster, role: Role) -> str:
    return cluster.tasks[role.type][role.index]


def _knock(address: str) -> OSError | None:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except OSError as error:
        return error
    return None
