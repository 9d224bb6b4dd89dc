"""One attempt at a job: its phases, then the export and its scores."""

import logging
import tarfile
from pathlib import Path

from hubtune.events import Finished, Planned
from hubtune.orders import Cluster, TrainOrder
from hubtune.reports import Progress

from .channel import Channel
from .tasks.registry import TASKS
from .training.batches import rows_per_pass
from .training.cluster import (
    PEER_ERRORS,
    leader_has_left,
    outlast_leader,
    reports,
    start_servers,
    wait_for_peers,
)
from .training.devices import Devices, open_devices, topology_of
from .training.loop import Loop

log = logging.getLogger(__name__)


def train(order: TrainOrder, channel: Channel) -> None:
    channel.reports = reports(order.cluster)
    channel.listen_for_stop()
    order.work_dir.mkdir(parents=True, exist_ok=True)
    if order.cluster is None or channel.reports:
        _lead(order, channel)
    else:
        _assist(order, order.cluster, channel)


def _assist(order: TrainOrder, cluster: Cluster, channel: Channel) -> None:
    if order.strategy == "parameter_server":
        start_servers(cluster)
        wait_for_peers(cluster, but=cluster.roles[0])
    else:
        devices = open_devices(order)
        try:
            _start(order, devices, channel)[1].run()
        except PEER_ERRORS:
            if not leader_has_left(cluster):  # If it has, it says why: perhaps it was told to stop.
                raise
    outlast_leader(cluster, channel)


def _start(order: TrainOrder, devices: Devices, channel: Channel) -> tuple[TrainOrder, Loop]:
    topology = topology_of(order)
    per_device = rows_per_pass(
        order.resolved.batch_size, devices.replicas, order.resolved.accumulation_steps
    )
    resolved = order.resolved.model_copy(
        update={"topology": topology, "per_device_batch": per_device}
    )
    order = order.model_copy(update={"resolved": resolved})
    channel.emit(Planned(resolved=resolved))
    log.info(
        "Training on %d %s device(s), %s.", topology.devices, order.device_kind, order.strategy
    )
    learner = TASKS[resolved.task].learner(order, devices, channel)
    return order, Loop(order, devices, learner, channel)


def _lead(order: TrainOrder, channel: Channel) -> None:
    order, loop = _start(order, open_devices(order), channel)
    task, best = TASKS[order.resolved.task], loop.run()

    def report(detail: str, *, force: bool = False) -> None:
        step = loop.state.step
        progress = Progress(phase=loop.state.phase, step=step, total_steps=step, detail=detail)
        channel.progress(progress, force=force)
        channel.raise_if_stopped()

    report("Exporting the best weights", force=True)
    folder = order.work_dir / "saved_model"
    files = task.export(order, best.weights, folder)
    result = task.score_export(order, folder, best.step, report)
    log.info("Exported the weights of step %d: %s", best.step, result.metrics)
    step = loop.state.step
    done = Progress(phase=loop.state.phase, step=step, total_steps=step, eta_seconds=0)
    channel.progress(done, force=True)
    artifacts = {path.name: path for path in (_pack(folder), *files)}
    channel.emit(Finished(result=result, artifacts=artifacts))


def _pack(folder: Path) -> Path:
    path = folder.with_suffix(".tar.gz")
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:  # Weights hardly compress.
        for entry in sorted(folder.iterdir()):
            archive.add(entry, arcname=entry.name)
    return path
