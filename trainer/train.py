"""One attempt at a job: its phases, then the export and its scores."""

import logging
import tarfile
from pathlib import Path

from hubtune.events import Finished, Planned
from hubtune.orders import TrainOrder
from hubtune.reports import Progress

from .channel import Channel
from .tasks.registry import TASKS
from .training.batches import rows_per_pass
from .training.cluster import reports, serve_if_only_a_server
from .training.devices import open_devices, topology_of
from .training.loop import Loop

log = logging.getLogger(__name__)


def train(order: TrainOrder, channel: Channel) -> None:
    channel.reports = reports(order.cluster)
    channel.listen_for_stop()
    order.work_dir.mkdir(parents=True, exist_ok=True)
    serve_if_only_a_server(order, channel)

    devices = open_devices(order)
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

    task = TASKS[resolved.task]
    loop = Loop(order, devices, task.learner(order, devices, channel), channel)
    best = loop.run()
    if not channel.reports:
        return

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
