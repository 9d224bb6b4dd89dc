"""The strategies, behind one way to run a function on every replica.

A process makes one strategy: a second MirroredStrategy gives collective errors.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.eager import context

from hubtune.orders import Cluster, TrainOrder
from hubtune.reports import Topology

from ..patches import stop_watching_peers, use_cpu_devices_on_each_host
from .cluster import leader, resolver_for, start_servers, wait_for_peers
from .hardware import use_xla
from .lanes import use_lanes
from .protocols import Batch
from .widths import keep_few_for_xla

Pending = Callable[[], Any]
"""Waits for a call's results, and gives them as NumPy values."""
Placed = list[Batch]
"""A batch, as each local replica's rows on that replica's device."""

_REPLICATING = (tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy)


class Devices:
    """Replicas that step together, on one host or several."""

    asynchronous = False
    in_flight = 1
    """Calls to leave running while the next is prepared."""
    parameter_servers: Sequence[str] = ()
    lanes = 1
    """With more, each operation runs on one core, so only so many calls at once use them all."""

    def __init__(self, strategy: tf.distribute.Strategy, local: range) -> None:
        replicated = isinstance(strategy, _REPLICATING)
        self._names = strategy.extended.worker_devices if replicated else [None] * len(local)
        self.strategy = strategy
        self.replicas: int = strategy.num_replicas_in_sync
        self.local = local
        """The replicas of this process."""

    def scope(self) -> AbstractContextManager[Any]:
        return self.strategy.scope()  # type: ignore[no-any-return]

    def place(self, batch: Batch) -> Placed:
        """Do this while loading, so that the copies overlap the step before."""
        each = len(next(iter(batch.values()))) // len(self.local)
        return [
            {name: _copied(rows[start : start + each], device) for name, rows in batch.items()}
            for start, device in zip(
                range(0, each * len(self.local), each), self._names, strict=True
            )
        ]

    def least(self, value: int) -> int:
        """Of what each host says. Hosts that step together must take the same branches."""
        if self.replicas == len(self.local):
            return value
        said = {"value": np.full(len(self.local), value, np.float32)}
        signature = {"value": tf.TensorSpec([None])}
        gather = self.compile(lambda batch: batch["value"], signature, gather=True)
        return int(gather(self.place(said))().min())

    def compile(
        self,
        on_replica: Callable[..., Any],
        signature: Mapping[str, tf.TensorSpec],
        *scalars: tf.DType,
        gather: bool = False,
    ) -> Callable[..., Pending]:
        """Trace `on_replica(its rows of the batch, *scalars)` once, for batches of any size.

        A call takes a placed batch. It gives the first replica's results or, with `gather`, the
        rows of all replicas.
        """

        def run(batch: Placed, *arguments: tf.Tensor) -> Any:
            results = self.strategy.run(on_replica, args=(self._per_replica(batch), *arguments))
            if gather and self.replicas > len(self.local):
                return self.strategy.gather(results, axis=0)
            local = self.strategy.experimental_local_results(results)
            return tf.concat(local, axis=0) if gather else local[0]

        specs = [
            [dict(signature)] * len(self.local),
            *(tf.TensorSpec([], dtype) for dtype in scalars),
        ]
        function = tf.function(run, input_signature=specs, autograph=False)
        return lambda *arguments: self._submit(function, arguments)

    def _per_replica(self, batch: Placed) -> Any:
        if len(self.local) == 1:
            return batch[0]
        return self.strategy.experimental_distribute_values_from_function(
            lambda replica: batch[replica.replica_id_in_sync_group - self.local.start]
        )

    def _submit(self, function: Any, arguments: Sequence[Any]) -> Pending:
        results = function(*arguments)
        return lambda: tf.nest.map_structure(lambda tensor: tensor.numpy(), results)


def _copied(rows: NDArray[Any], device: str | None) -> tf.Tensor:
    with tf.device("CPU:0"):
        tensor = tf.constant(rows)
    if device is None or tensor.dtype == tf.string or tensor.device == device:
        return tensor
    with tf.device(device):
        return tf.identity(tensor)


class ParameterServers(Devices):
    """Each call runs whole on the next free worker, against variables that live on the servers."""

    asynchronous = True

    def __init__(self, cluster: Cluster) -> None:
        start_servers(cluster)
        wait_for_peers(cluster, but=leader(cluster))
        strategy = tf.distribute.ParameterServerStrategy(resolver_for(cluster, leader(cluster)))
        super().__init__(strategy, range(strategy.num_replicas_in_sync))
        self._coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        self.in_flight = 2 * len(cluster.tasks["worker"])
        self.parameter_servers = [f"/job:ps/task:{i}" for i in range(len(cluster.tasks["ps"]))]

    def _submit(self, function: Any, arguments: Sequence[Any]) -> Pending:
        tensors = tf.nest.map_structure(
            lambda spec, value: tf.convert_to_tensor(value, spec.dtype),
            tuple(function.input_signature),
            tuple(arguments),
        )
        remote = self._coordinator.schedule(function, args=tensors)

        def fetch() -> Any:
            try:
                return remote.fetch()
            except Exception:
                self._coordinator.join()  # Raises the cause; the fetch says only "cancelled".
                raise

        return fetch


def one_device() -> Devices:
    """No strategy at all, for a model that fails under one."""
    return Devices(tf.distribute.get_strategy(), range(1))


def mirrored_cpus(count: int) -> tf.distribute.Strategy:
    _make_logical_cpus(count)
    names = [f"CPU:{index}" for index in range(count)]
    return tf.distribute.MirroredStrategy(names, tf.distribute.ReductionToOneDevice())


def separate_devices(kind: str, count: int) -> list[str]:
    """Their names, for work in which each holds a model of its own."""
    (_claim_gpus if kind == "gpu" else _make_logical_cpus)(count)
    return [f"{kind.upper()}:{index}" for index in range(count)]


def local_devices(kind: str, count: int) -> Devices:
    if kind == "cpu":
        return Devices(mirrored_cpus(count), range(count))
    _claim_gpus(count)
    return Devices(tf.distribute.MirroredStrategy(), range(count))  # It picks NCCL by itself.


def open_devices(order: TrainOrder, *, may_use_lanes: bool = False) -> Devices:
    if order.resolved.xla:
        use_xla()
    if order.cluster is None:
        lanes = use_lanes(order) if may_use_lanes else 1
        devices = local_devices(order.device_kind, order.devices)
        devices.lanes = lanes
    elif order.strategy == "parameter_server":
        _claim_own_gpus(order)
        devices = ParameterServers(order.cluster)
    else:
        devices = _join_workers(order, order.cluster)
    # The list has the workers' GPUs too, for a chief of parameter servers that has none itself.
    if order.resolved.xla and tf.config.list_logical_devices("GPU"):
        keep_few_for_xla()
    return devices


def serve_chief(order: TrainOrder, cluster: Cluster) -> None:
    """Under `parameter_server`, the other members only run what the chief sends them."""
    _claim_own_gpus(order)
    start_servers(cluster)
    wait_for_peers(cluster, but=cluster.roles[0])


def topology_of(order: TrainOrder) -> Topology:
    tasks = order.cluster.tasks if order.cluster else {"worker": [""]}
    members = len(tasks.get("worker", ()))
    if order.strategy == "multi_worker":
        members += len(tasks.get("chief", ()))
    return Topology(
        strategy=order.strategy,
        device_kind=order.device_kind,
        devices=members * order.devices,
        members=members,
        parameter_servers=len(tasks.get("ps", ())),
    )


def replica_count(order: TrainOrder) -> int:
    """How many devices share one batch."""
    return order.devices if order.strategy == "parameter_server" else topology_of(order).devices


def _join_workers(order: TrainOrder, cluster: Cluster) -> Devices:
    [role] = cluster.roles
    stop_watching_peers()
    context.context().configure_coordination_service(service_type="")  # It watches them too.
    _claim_own_gpus(order)
    if order.device_kind == "cpu":
        _make_logical_cpus(order.devices)
        use_cpu_devices_on_each_host(order.devices)
    ways = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(
        timeout_seconds=cluster.timeout_seconds,  # Without it, a collective waits for ever.
        # AUTO means a ring over gRPC, through the hosts' memory, even on GPUs.
        implementation=ways.NCCL if order.device_kind == "gpu" else ways.AUTO,
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver_for(cluster, role), options)
    wait_for_peers(cluster, but=role)
    rank = role.index + (role.type == "worker" and "chief" in cluster.tasks)
    return Devices(strategy, range(rank * order.devices, (rank + 1) * order.devices))


def _make_logical_cpus(count: int) -> None:
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * count
    )


def _claim_own_gpus(order: TrainOrder) -> None:
    if order.device_kind == "gpu":
        _claim_gpus(order.devices)


def _claim_gpus(count: int) -> None:
    gpus = tf.config.list_physical_devices("GPU")
    if len(gpus) != count:  # TensorFlow would train on the CPU without a word.
        raise tf.errors.InternalError(
            None,
            None,
            f"TensorFlow sees {len(gpus)} of the {count} GPUs assigned. Check the driver, and "
            "install hubtune's `gpu` extra on this worker.",
        )
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.experimental.enable_tensor_float_32_execution(False)  # float32 means float32.
