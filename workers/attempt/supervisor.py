"""One member's run, from its claim to the release of its devices."""

import errno
import logging
import shutil
import time
from contextlib import suppress

from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, ErrorInfo, HubtuneError, Refusal
from hubtune.logs import current_job
from hubtune.store.lifecycle import attempts, device_faults
from hubtune.store.lifecycle.attempts import Fenced, Held
from hubtune.store.lifecycle.end_reasons import EndReason
from hubtune.store.lifecycle.work_kinds import WORK_KINDS
from hubtune.store.sql.tables import Checkpoint, Member, Work

from ..context import WorkerContext
from ..process.trainer_process import TrainerExited
from .assignment import Assignment, Ending, Signals
from .outbox import Outbox, persist
from .runner import TrainerFailed
from .training import train
from .validating import validate

log = logging.getLogger(__name__)

HANDLERS = {Work.VALIDATE: validate, Work.TRAIN: train}

_FAULTS = {
    "job": EndReason.JOB_FAULT,
    "host": EndReason.HOST_FAULT,
    "memory": EndReason.OUT_OF_MEMORY,
}
_WAIT_FOR_PEER_SECONDS = 5


def supervise(worker: WorkerContext, member_id: str, signals: Signals) -> None:
    """The caller sees to it that no other thread is running this member."""
    claimed = persist(worker.database, lambda session: _claim(session, worker, member_id))
    if claimed is None:
        return
    held, checkpoint = claimed
    current_job.set(held.job.id)
    work = Assignment(
        settings=worker.settings,
        folder=worker.scratch / member_id,
        gpu_uuids=[worker.gpu_uuids[d] for d in held.member.devices if d in worker.gpu_uuids],
        job=held.job,
        attempt=held.attempt,
        member=held.member,
        checkpoint=checkpoint,
        worker=worker,
        outbox=Outbox(worker.database, member_id, worker.settings.max_log_lines),
        signals=signals,
    )
    log.info("starting to %s", work.attempt.work)
    ending = _carry_out(work)
    if ending and ending.error and ending.error.code == ErrorCode.PEER_LOST:
        _let_the_peer_speak(signals)
    signals.ended = True  # For a transfer that was left running.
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
) -> tuple[Held, Checkpoint | None] | None:
    try:
        held = attempts.claim(session, member_id, worker.name, worker.settings)
    except Fenced:
        # A claim whose commit went unanswered has no thread, and must not keep its devices.
        member = session.get(Member, member_id)
        if member and member.worker == worker.name and not member.released_at:
            _finish(session, worker, member_id, Ending(EndReason.NEVER_STARTED))
        return None
    checkpoint_id = held.attempt.checkpoint_id
    return held, session.get(Checkpoint, checkpoint_id) if checkpoint_id else None


def _finish(session: Session, worker: WorkerContext, member_id: str, ending: Ending | None) -> None:
    if ending:
        with suppress(Fenced):
            held = attempts.hold(session, member_id)
            if ending.write:
                ending.write(held)
            _judge_devices(worker, held, ending)
            attempts.end(
                session, held.job, held.attempt, ending.reason, ending.error, worker.settings
            )
    attempts.release(session, member_id)


def _judge_devices(worker: WorkerContext, held: Held, ending: Ending) -> None:
    if ending.reason is EndReason.SUCCEEDED:
        device_faults.clear(held)
    elif ending.blames_devices:
        for device in device_faults.blame(held, worker.settings):
            log.warning(
                "Different jobs keep failing on %s, so it is set aside. "
                "`hubtune workers enable %s` brings it back.",
                device,
                worker.name,
            )


def _carry_out(work: Assignment) -> Ending | None:
    """None if the attempt was ended elsewhere. Either way, the trainer is gone."""
    try:
        work.folder.mkdir(parents=True)
        ending = HANDLERS[work.attempt.work](work)
        work.outbox.flush()
    except Fenced:
        return None
    except Ending as raised:
        return raised
    except TrainerFailed as failed:
        # A full disk, a taken port and a lost peer have codes of their own.
        driver = failed.fault == "host" and failed.code == ErrorCode.TRAINER_FAILED
        return Ending(_FAULTS[failed.fault], failed.info, blames_devices=driver)
    except TrainerExited as exited:
        # Smaller passes save the host's memory only where they are computed in it.
        if exited.for_memory and WORK_KINDS[work.attempt.work].resumable and not work.gpu_uuids:
            return Ending(EndReason.OUT_OF_MEMORY, exited.info)
        return Ending(
            EndReason.TRAINER_CRASHED, exited.info, blames_devices=not exited.from_outside
        )
    except Refusal as error:
        return Ending(EndReason.JOB_FAULT, error.info)
    except HubtuneError as error:
        return Ending(EndReason.HOST_FAULT, error.info)
    except Exception as error:
        return _unexpected(error)
    return ending


def _let_the_peer_speak(signals: Signals) -> None:
    """The first member to end an attempt names the cause, which only the lost one knows."""
    until = time.monotonic() + _WAIT_FOR_PEER_SECONDS
    while not signals.ended and time.monotonic() < until:
        time.sleep(0.1)


def _unexpected(error: Exception) -> Ending:
    log.error("An attempt failed", exc_info=error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        full = ErrorInfo(
            code=ErrorCode.STORAGE_FAILED,
            message="The worker's disk is full.",
            hint="Free some space under the worker's HUBTUNE_HOME.",
        )
        return Ending(EndReason.HOST_FAULT, full)
    cause = error.strerror if isinstance(error, OSError) else None
    info = ErrorInfo(
        code=ErrorCode.INTERNAL_ERROR,
        message=f"The worker failed: {cause or type(error).__name__}.",
        hint="Read the worker's log.",
    )
    return Ending(EndReason.HOST_FAULT, info)
