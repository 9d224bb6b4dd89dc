"""Training: restore the inputs, run the trainer, and publish what it makes while it runs."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from hubtune.errors import ErrorCode, NotFound, Unavailable
from hubtune.events import (
    Checkpointed,
    Finished,
    Measured,
    Planned,
    Reached,
    Stopped,
    TrainerEvent,
    TrainingEnded,
    Warned,
)
from hubtune.orders import Cluster, PublishOrder, Role, RoleName, TrainOrder
from hubtune.reports import DataReport, Resolved
from hubtune.spec import JobSpec
from hubtune.store.end_reasons import EndReason
from hubtune.store.files import snapshots
from hubtune.store.files.artifacts import DamagedFile
from hubtune.store.lifecycle import attempts, records, trials
from hubtune.store.lifecycle.attempts import Lease
from hubtune.store.sql.tables import Member

from .idle_gpus import IdleGpus
from .leased import AttemptEnd, LeasedRunner
from .publishing import Publisher
from .runner import OnEvent


def train(work: LeasedRunner) -> AttemptEnd:
    work.reporter("starting")("Loading the model and the examples")
    order = _order(work)
    if work.member.rank:
        work.assist(order)
        while True:  # Until the reporting member frees the devices, or ends the attempt.
            work.check(stoppable=False)
            time.sleep(0.1)
    with ExitStack() as turn:
        return _lead(work, order, turn)


def _lead(work: LeasedRunner, order: TrainOrder, turn: ExitStack) -> AttemptEnd:
    publisher = Publisher(work)
    work.outbox.put(records.forget_warnings)
    try:
        last = work.run(order, record := _recorder(work, order, publisher))
        if isinstance(last, TrainingEnded):
            job = order.model_copy(update={"resolved": last.resolved})
            _leave_devices(work, turn)
            last = work.run(PublishOrder(job=job, trained=last.path), record)
    finally:
        publisher.close()  # A whole checkpoint is worth keeping, however the trainer ended.
    publisher.poll()
    if isinstance(last, Reached):
        return AttemptEnd(EndReason.RUNG_REACHED, write=partial(trials.set_reached, event=last))
    if order.stop_at and not (isinstance(last, Stopped) and work.flags.stop_reason):
        raise Unavailable(  # Unlike a stop, this is tried again only a few times.
            ErrorCode.TRAINER_FAILED,
            "The trial stopped without a score that could be read.",
            hint="Read the job's log.",
        )
    if not isinstance(last, Finished):
        return AttemptEnd(work.flags.stop_reason or EndReason.WORKER_STOPPED)
    files = publisher.publish(last.artifacts)
    return AttemptEnd(
        EndReason.SUCCEEDED, write=partial(records.set_result, result=last.result, files=files)
    )


def _leave_devices(work: LeasedRunner, turn: ExitStack) -> None:
    """Without a turn, the job stays booked on them, so that no other starts in its place."""
    work.left_devices = True
    if work.worker.export_turns.acquire(blocking=False):
        turn.callback(work.worker.export_turns.release)
        work.outbox.put(attempts.free_devices)


def cluster_of(members: Sequence[Member], rank: int, timeout_seconds: float) -> Cluster | None:
    """Placement gave each member one port for each of its tasks."""
    if not members[rank].ports:
        return None
    names: tuple[RoleName, ...] = ("worker", "ps", "chief")
    tasks: defaultdict[RoleName, list[str]] = defaultdict(list)
    roles = []
    for member in members:
        host = f"[{member.address}]" if ":" in member.address else member.address
        for name, port in zip(names, member.ports, strict=False):
            if member.rank == rank:
                roles.append(Role(type=name, index=len(tasks[name])))
            tasks[name].append(f"{host}:{port}")
    return Cluster(tasks=tasks, roles=roles, timeout_seconds=timeout_seconds)


def _recorder(work: LeasedRunner, order: TrainOrder, publisher: Publisher) -> OnEvent:
    idle = IdleGpus()

    def read_gpus(lease: Lease, step: int, moment: float) -> None:
        points = records.add_device_metrics(lease, step)
        tuning = any(p.name == "tune" and step >= p.first_step for p in order.resolved.phases)
        if tuning and (message := idle.warning(points, moment)):
            records.warn(lease, "idle_gpu", message)

    def record(event: TrainerEvent | None) -> None:
        match event:
            case Measured():
                decides_best = any(point.split == "validation" for point in event.points)
                put = work.outbox.put if decides_best else work.outbox.put_reading
                put(partial(records.add_metrics, points=event.points))
                paced = [point.step for point in event.points if point.split == "system"]
                if paced and work.gpu_uuids:
                    reading = partial(read_gpus, step=paced[-1], moment=time.monotonic())
                    work.outbox.put_reading(reading)
            case Warned():
                work.outbox.put(partial(records.warn, code=event.code, message=event.message))
            case Planned():
                work.outbox.put(partial(records.set_resolved, resolved=event.resolved))
            case Checkpointed():
                publisher.add_checkpoint(event)
        publisher.poll()

    return record


def _order(work: LeasedRunner) -> TrainOrder:
    spec, plan = JobSpec.model_validate(work.job.spec), Resolved.model_validate(work.job.plan)
    peer_timeout = work.settings.peer_timeout_seconds
    order = work.train_order(
        spec,
        plan,
        DataReport.model_validate(work.job.data),
        work.restore,
        strategy=work.attempt.strategy,
        devices=len(work.member.devices) or 1,
        cluster=cluster_of(work.attempt.members, work.member.rank, peer_timeout),
        exports_apart=bool(work.member.devices),
    )
    if work.trial:
        order.stop_at, order.scores_test = work.trial.stop_at, work.trial.is_winner
    order.checkpoint = _restore_checkpoint(work, plan)
    return order


def _restore_checkpoint(work: LeasedRunner, plan: Resolved) -> Path | None:
    if (checkpoint := work.checkpoint) is None:
        return None
    path = work.folder / "resume" / Path(checkpoint.key).name

    def get() -> None:
        try:
            work.worker.artifacts.get(checkpoint.key, path, sha256=checkpoint.sha256)
        except NotFound:
            # A shared folder that is not mounted lacks every file. That must cost no checkpoint.
            if work.worker.artifacts.exists(snapshots.key_of(str(plan.data_digest))):
                raise
            raise Unavailable(
                ErrorCode.STORAGE_FAILED,
                f"On worker {work.member.worker}, the artifact store has none of the job's files.",
                hint="Check that HUBTUNE_ARTIFACT_URL is mounted, and the same on every host.",
            ) from None

    try:
        work.with_retries(get)
    except (DamagedFile, NotFound) as error:
        raise AttemptEnd(
            EndReason.CHECKPOINT_DAMAGED, error.info, records.drop_starting_checkpoint
        ) from error
    return path
