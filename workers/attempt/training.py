"""Training: restore the inputs, run the trainer, and publish what it makes while it runs."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hubtune.errors import ErrorCode, NotFound, Unavailable
from hubtune.events import Checkpointed, Finished, Measured, Planned, Stopped, Warned
from hubtune.orders import Cluster, Role, RoleName, TrainOrder
from hubtune.reports import DataReport, Resolved
from hubtune.spec import JobSpec
from hubtune.store.device_metrics import add_device_metrics
from hubtune.store.files import snapshots
from hubtune.store.files.artifacts import DamagedFile
from hubtune.store.lifecycle import records
from hubtune.store.lifecycle.attempts import Held
from hubtune.store.lifecycle.end_reasons import EndReason
from hubtune.store.sql.tables import Member

from ..fetch.inputs import origin_of
from ..fetch.snapshots import restore_snapshot
from ..process.trainer_process import TrainerExited, TrainerProcess, trainer_cache
from .assignment import Assignment, Ending
from .idle_gpus import IdleGpus
from .publishing import Publisher

_DIGESTS = {"model_digest", "preprocessor_digest", "data_digest"}


def train(work: Assignment) -> Ending:
    work.reporter("starting")("Loading the model and the examples")
    order = _order(work)
    publisher = Publisher(work)
    try:
        with work.start_trainer() as trainer:
            trainer.send(order)
            if work.member.rank:
                _assist(work, trainer)
            last = _lead(work, trainer, order, publisher)
    finally:
        publisher.close()  # A whole checkpoint is worth keeping, however the trainer ended.
    publisher.check()
    if isinstance(last, Stopped):
        return Ending(work.signals.stop_reason or EndReason.WORKER_STOPPED)
    files = publisher.publish(last.artifacts)
    return Ending(
        EndReason.SUCCEEDED, write=partial(records.set_result, result=last.result, files=files)
    )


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


def _lead(
    work: Assignment, trainer: TrainerProcess, order: TrainOrder, publisher: Publisher
) -> Finished | Stopped:
    idle = IdleGpus()

    def read_gpus(held: Held, step: int, moment: float) -> None:
        points = add_device_metrics(held, step)
        tuning = any(p.name == "tune" and step >= p.first_step for p in order.resolved.phases)
        if tuning and (message := idle.warning(points, moment)):
            records.warn(held, "idle_gpu", message)

    work.outbox.put(records.forget_warnings)
    events = work.follow(trainer, checkpoints=True)
    while not isinstance(event := next(events), Finished | Stopped):
        publisher.check()
        match event:
            case Measured():
                work.outbox.put(partial(records.add_metrics, points=event.points))
                paced = [point.step for point in event.points if point.split == "system"]
                if paced and work.gpu_uuids:
                    work.outbox.put(partial(read_gpus, step=paced[-1], moment=time.monotonic()))
            case Warned():
                work.outbox.put(partial(records.warn, code=event.code, message=event.message))
            case Planned():
                shown = event.resolved.model_copy(
                    update=order.resolved.model_dump(include=_DIGESTS)
                )
                work.outbox.put(partial(records.set_resolved, resolved=shown))
            case Checkpointed():
                publisher.add_checkpoint(event)
    return event


def _assist(work: Assignment, trainer: TrainerProcess) -> None:
    """Run until the reporting member ends the attempt. It leaves only by raising."""
    try:
        for _ in work.follow(trainer, checkpoints=True):
            pass
    except TrainerExited as exited:
        if exited.status:
            raise
    while True:
        work.check(stoppable=False)
        time.sleep(0.1)


def _order(work: Assignment) -> TrainOrder:
    spec, plan = JobSpec.model_validate(work.job.spec), Resolved.model_validate(work.job.plan)

    def restore(digest: str) -> Path:
        return work.with_retries(
            lambda: restore_snapshot(digest, work.settings, work.artifacts, lambda _: work.check())
        )

    assert plan.model_digest
    assert plan.data_digest
    peer_timeout = work.settings.peer_timeout_seconds
    return TrainOrder(
        resolved=plan,
        model_dir=restore(plan.model_digest),
        preprocessor_dir=restore(plan.preprocessor_digest) if plan.preprocessor_digest else None,
        examples_dir=restore(plan.data_digest),
        work_dir=work.folder,
        checkpoint=_restore_checkpoint(work, plan),
        strategy=work.attempt.strategy,
        device_kind="gpu" if work.gpu_uuids else "cpu",
        devices=len(work.member.devices) or 1,
        cluster=cluster_of(work.attempt.members, work.member.rank, peer_timeout),
        checkpoint_every_seconds=work.settings.checkpoint_every_seconds,
        exports=spec.exports,
        origin=origin_of(spec, DataReport.model_validate(work.job.data)),
        cache=trainer_cache(work.settings),
    )


def _restore_checkpoint(work: Assignment, plan: Resolved) -> Path | None:
    if (checkpoint := work.checkpoint) is None:
        return None
    path = work.folder / "resume" / Path(checkpoint.key).name

    def get() -> None:
        try:
            work.artifacts.get(checkpoint.key, path, sha256=checkpoint.sha256)
        except NotFound:
            # A shared folder that is not mounted lacks every file. That must cost no checkpoint.
            if work.artifacts.exists(snapshots.key_of(str(plan.data_digest))):
                raise
            raise Unavailable(
                ErrorCode.STORAGE_FAILED,
                f"On worker {work.member.worker}, the artifact store has none of the job's files.",
                hint="Check that HUBTUNE_ARTIFACT_URL is mounted, and the same on every host.",
            ) from None

    try:
        work.with_retries(get)
    except (DamagedFile, NotFound) as error:
        raise Ending(
            EndReason.CHECKPOINT_DAMAGED, error.info, records.drop_starting_checkpoint
        ) from error
    return path
