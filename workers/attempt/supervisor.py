"""One member's run, from its claim to the release of its devices."""

import errno
import logging
import shutil
import time
from contextlib import suppress

from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, ErrorInfo, HubtuneError, Refusal
from hubtune.logs import current_job
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import attempts, device_faults
from hubtune.store.lifecycle.attempts import Fenced, Lease
from hubtune.store.sql.sweep_tables import Trial
from hubtune.store.sql.tables import Checkpoint, Member, Work

from ..context import WorkerContext
from ..process.trainer_process import TrainerExited
from . import batches
from .exporting import export
from .leased import AttemptEnd, LeasedRunner, StopFlags
from .outbox import Outbox, persist
from .runner import TrainerFailed
from .training import train
from .validating import validate

log = logging.getLogger(__name__)

HANDLERS = {
    Work.VALIDATE: validate,
    Work.TRAIN: train,
    Work.READ: batches.read,
    Work.SCORE: batches.score,
    Work.EXPORT: export,
}

_FAULTS = {
    "job": EndReason.JOB_FAULT,
    "host": EndReason.HOST_FAULT,
    "memory": EndReason.OUT_OF_MEMORY,
}
_WAIT_FOR_PEER_SECONDS = 5


def supervise(worker: WorkerContext, member_id: str, flags: StopFlags) -> None:
    """The caller sees to it that no other thread is running this member."""
    claimed = persist(worker.database, lambda session: _claim(session, worker, member_id))
    if claimed is None:
        return
    lease, checkpoint, trial = claimed
    current_job.set(lease.job.id)
    work = LeasedRunner(
        settings=worker.settings,
        folder=worker.scratch / member_id,
        gpu_uuids=[worker.gpu_uuids[d] for d in lease.member.devices if d in worker.gpu_uuids],
        job=lease.job,
        attempt=lease.attempt,
        member=lease.member,
        checkpoint=checkpoint,
        trial=trial,
        worker=worker,
        outbox=Outbox(worker.database, member_id, worker.settings.max_log_lines),
        flags=flags,
    )
    log.info("starting to %s", work.attempt.work)
    ending = _carry_out(work)
    if ending and work.left_devices:
        ending.blames_devices = False
    if ending and ending.error and ending.error.code == ErrorCode.PEER_LOST:
        _let_the_peer_speak(flags)
    flags.ended = True  # For a transfer that was left running.
    work.outbox.close()
    outcome = ending.reason if ending else "ended from outside"
    log.info("the attempt to %s: %s", work.attempt.work, outcome)
    try:
        persist(worker.database, lambda session: _finish(session, worker, member_id, ending))
    except Exception as error:
        failed = _unexpected(error)
        persist(worker.database, lambda session: _finish(session, worker, member_id, failed))
    finally:
        shutil.rmtree(work.folder, ignore_errors=True)


def _claim(
    session: Session, worker: WorkerContext, member_id: str
) -> tuple[Lease, Checkpoint | None, Trial | None] | None:
    try:
        lease = attempts.claim(session, member_id, worker.name, worker.settings)
    except Fenced:
        # A claim whose commit went unanswered has no thread, and must not keep its devices.
        member = session.get(Member, member_id)
        if member and member.worker == worker.name and not member.released_at:
            _finish(session, worker, member_id, AttemptEnd(EndReason.NEVER_STARTED))
        return None
    checkpoint_id = lease.attempt.checkpoint_id
    checkpoint = session.get(Checkpoint, checkpoint_id) if checkpoint_id else None
    return lease, checkpoint, session.get(Trial, lease.job.id) if lease.job.sweep_id else None


def _finish(
    session: Session, worker: WorkerContext, member_id: str, ending: AttemptEnd | None
) -> None:
    if ending:
        with suppress(Fenced):
            lease = attempts.hold(session, member_id)
            if ending.write:
                ending.write(lease)
            _judge_devices(worker, lease, ending)
            attempts.end(
                session, lease.job, lease.attempt, ending.reason, ending.error, worker.settings
            )
    attempts.release(session, member_id)


def _judge_devices(worker: WorkerContext, lease: Lease, ending: AttemptEnd) -> None:
    if ending.reason in (EndReason.SUCCEEDED, EndReason.RUNG_REACHED):
        device_faults.clear(lease)
    elif ending.blames_devices:
        for device in device_faults.blame(lease, worker.settings):
            log.warning(
                "Different jobs keep failing on %s, so it is set aside. "
                "`hubtune workers enable %s` brings it back.",
                device,
                worker.name,
            )


def _carry_out(work: LeasedRunner) -> AttemptEnd | None:
    """None if the attempt was ended elsewhere. Either way, the trainer is gone."""
    try:
        work.folder.mkdir(parents=True)
        ending = HANDLERS[work.attempt.work](work)
        work.outbox.flush()
    except Fenced:
        return None
    except AttemptEnd as raised:
        return raised
    except TrainerFailed as failed:
        # A full disk, a taken port and a lost peer have codes of their own.
        driver = failed.fault == "host" and failed.code == ErrorCode.TRAINER_FAILED
        return AttemptEnd(_FAULTS[failed.fault], failed.info, blames_devices=driver)
    except TrainerExited as exited:
        # Smaller passes save the host's memory only where they are computed in it.
        if exited.for_memory and work.attempt.work is Work.TRAIN and not work.gpu_uuids:
            return AttemptEnd(EndReason.OUT_OF_MEMORY, exited.info)
        return AttemptEnd(
            EndReason.TRAINER_CRASHED, exited.info, blames_devices=not exited.from_outside
        )
    except Refusal as error:
        return AttemptEnd(EndReason.JOB_FAULT, error.info)
    except HubtuneError as error:
        return AttemptEnd(EndReason.HOST_FAULT, error.info)
    except Exception as error:
        return _unexpected(error)
    return ending


def _let_the_peer_speak(flags: StopFlags) -> None:
    """The first member to end an attempt names the cause, which only the lost one knows."""
    until = time.monotonic() + _WAIT_FOR_PEER_SECONDS
    while not flags.ended and time.monotonic() < until:
        time.sleep(0.1)


def _unexpected(error: Exception) -> AttemptEnd:
    log.error("An attempt failed", exc_info=error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        full = ErrorInfo(
            code=ErrorCode.STORAGE_FAILED,
            message="The worker's disk is full.",
            hint="Free some space under the worker's HUBTUNE_HOME.",
        )
        return AttemptEnd(EndReason.HOST_FAULT, full)
    cause = error.strerror if isinstance(error, OSError) else None
    info = ErrorInfo(
        code=ErrorCode.INTERNAL_ERROR,
        message=f"The worker failed: {cause or type(error).__name__}.",
        hint="Read the worker's log.",
    )
    return AttemptEnd(EndReason.HOST_FAULT, info)
