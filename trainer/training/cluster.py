"""Join the other processes of a job that spans hosts."""

import json
import os
import socket
import threading
import time
from typing import NoReturn

import tensorflow as tf

from hubtune.events import Alive
from hubtune.orders import Cluster, Role, TrainOrder

from ..channel import Channel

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


def serve_if_only_a_server(order: TrainOrder, channel: Channel) -> None:
    if order.strategy == "parameter_server" and order.cluster and not reports(order.cluster):
        start_servers(order.cluster)
        _serve_until_ended(channel)


def _serve_until_ended(channel: Channel) -> NoReturn:
    while True:
        channel.emit(Alive())
        threading.Event().wait(1)


def wait_for_peers(cluster: Cluster) -> None:
    """TensorFlow would wait for ever, and without naming who is missing."""
    deadline = time.monotonic() + cluster.timeout_seconds
    for address in (*cluster.tasks.get("worker", ()), *cluster.tasks.get("ps", ())):
        host, _, port = address.rpartition(":")
        while True:
            try:
                socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
                break
            except OSError as error:
                if time.monotonic() > deadline:
                    message = f"{address} did not answer in {cluster.timeout_seconds:g} s: {error}"
                    raise tf.errors.DeadlineExceededError(None, None, message) from error
                time.sleep(0.2)
