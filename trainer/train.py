"""One attempt at a job: its phases, then the export and its scores."""

import logging
from functools import partial
from typing import cast

from hubtune.events import Planned, Reached, TrainingEnded
from hubtune.orders import Cluster, PublishOrder, TrainOrder
from hubtune.reports import Progress

from .channel import Channel, StopRequested
from .data.examples import read_classes
from .exports.publish import publish
from .speedup.outcome import add_architecture
from .speedup.student import Student
from .tasks.registry import TASKS
from .tasks.task import EncoderLearner
from .training import advice, hardware
from .training.batches import rows_per_pass
from .training.cluster import PEER_ERRORS, leader_has_left, outlast_leader, reports
from .training.devices import Devices, open_devices, serve_chief, topology_of
from .training.loop import Loop
from .training.state import Checkpoint, State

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
        serve_chief(order, cluster)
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
    saved = Checkpoint.load(order.checkpoint, order.model_dir) if order.checkpoint else None
    if resolved.precision_follows_gpus and saved and saved.state.precision:
        resolved.precision = saved.state.precision
    elif resolved.precision_follows_gpus and not devices.asynchronous:
        resolved.precision = hardware.precision_for(devices.least(hardware.oldest_generation()))
    order = order.model_copy(update={"resolved": resolved})
    channel.emit(Planned(resolved=resolved))
    log.info(
        "Training on %d %s device(s), %s.", topology.devices, order.device_kind, order.strategy
    )
    channel.warn("small_batch", advice.on_batch_size(resolved, devices.replicas))
    learner = TASKS[resolved.task].learner(order, devices, channel)
    if resolved.speedup:
        learner = Student(cast(EncoderLearner, learner), order, devices, channel)
    return order, Loop(order, devices, learner, channel, saved)


def _lead(order: TrainOrder, channel: Channel) -> None:
    devices = open_devices(order, may_use_lanes=TASKS[order.resolved.task].may_use_lanes)
    order, loop = _start(order, devices, channel)
    trained = loop.run()
    if isinstance(trained, Reached):
        channel.emit(trained)
        raise StopRequested
    order = order.model_copy(update={"resolved": loop.as_run()})
    _report(channel, trained.state, "Exporting the best weights", force=True)
    if order.exports_apart:
        trained.save(path := order.work_dir / "trained.safetensors")
        channel.emit(TrainingEnded(resolved=order.resolved, path=path))
    else:
        _export(order, trained, channel)


def export_apart(order: PublishOrder, channel: Channel) -> None:
    channel.listen_for_stop()
    _export(order.job, Checkpoint.load(order.trained, order.job.model_dir), channel)


def _export(order: TrainOrder, trained: Checkpoint, channel: Channel) -> None:
    task, state = TASKS[order.resolved.task], trained.state
    export, report = partial(task.export, order), partial(_report, channel, state)
    compare = partial(add_architecture, partial(export, trained.teacher), report)
    marking = task.marking(order.resolved, read_classes(order.examples_dir))
    finished = publish(
        export(trained.best),
        trained,
        task.predict,
        marking,
        report,
        compare if trained.teacher else None,
    )
    done = Progress(phase=state.phase, step=state.step, total_steps=state.step, eta_seconds=0)
    channel.progress(done, force=True)
    channel.emit(finished)


def _report(channel: Channel, state: State, detail: str, *, force: bool = False) -> None:
    progress = Progress(phase=state.phase, step=state.step, total_steps=state.step, detail=detail)
    channel.progress(progress, force=force)
    channel.raise_if_stopped()
