"""An attempt's life: start, claim, end, release.

Ending an attempt fences it and moves its job on. Its devices are released separately, member by
member, once each trainer is known to be gone. That may be before the end: an export needs none.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, ErrorInfo, NotFound
from hubtune.settings import Settings
from hubtune.store import metrics
from hubtune.store.end_reasons import EndReason, Outcome
from hubtune.store.lifecycle.booking import Booking
from hubtune.store.lifecycle.states import add_event, lock_row, move
from hubtune.store.lifecycle.work_kinds import WORK_KINDS, work_due
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Allocation, Attempt, Checkpoint, Job, Member, Work, new_id
from hubtune.views import JobState


class Fenced(Exception):
    """The attempt, or the member's part in it, has ended. It may write nothing more."""


@dataclass(frozen=True)
class Lease:
    """A member of a live attempt, whose job is locked until the transaction ends."""

    session: Session
    job: Job
    attempt: Attempt
    member: Member


def live_attempt(session: Session, job: Job) -> Attempt | None:
    return session.scalar(
        select(Attempt)
        .where(Attempt.job_id == job.id, Attempt.token == job.token, Attempt.ended_at.is_(None))
        .execution_options(populate_existing=True)
    )


def newest_checkpoints(session: Session, job: Job) -> Sequence[Checkpoint]:
    newest_first = Checkpoint.step.desc(), Checkpoint.created_at.desc()
    query = select(Checkpoint).where(Checkpoint.job_id == job.id).order_by(*newest_first)
    return session.scalars(query).all()


def start(
    session: Session,
    job: Job,
    bookings: Sequence[Booking],
    settings: Settings,
    strategy: str | None = None,
) -> Attempt:
    """Begin a locked job's next piece of work, and book its devices."""
    moment = now(session)
    job.token += 1
    job.waiting = job.not_before = None
    attempt = Attempt(
        id=new_id(),
        job_id=job.id,
        token=job.token,
        work=work_due(job),
        strategy=strategy,
        created_at=moment,
    )
    kind = WORK_KINDS[attempt.work]
    if kind.placed:
        attempt.waited_seconds = (moment - job.updated_at).total_seconds()
    if attempt.work is Work.TRAIN:
        attempt.checkpoint_id = _rewind(session, job)
    if job.state is not kind.running:
        move(session, job, kind.running)
    # Without the broker, a worker finds its work only after twice `resend_seconds`.
    claim_by = moment + timedelta(seconds=max(settings.lease_seconds, 3 * settings.resend_seconds))
    for rank, booking in enumerate(bookings):
        member = Member(
            id=new_id(),
            rank=rank,
            worker=booking.host,
            address=booking.address,
            devices=list(booking.devices),
            ports=list(booking.ports),
            lease_expires_at=claim_by,
        )
        attempt.members.append(member)
        session.add_all(
            Allocation(worker=booking.host, device=device, member_id=member.id, job_id=job.id)
            for device in booking.devices
        )
    session.add(attempt)
    return attempt


def hold(session: Session, member_id: str) -> Lease:
    """The fence that every write by a worker passes."""
    job_id = session.scalar(select(Attempt.job_id).join(Member).where(Member.id == member_id))
    if job_id is None:
        raise Fenced
    try:
        job = lock_row(session, job_id)
    except NotFound:
        raise Fenced from None
    if attempt := live_attempt(session, job):
        for member in attempt.members:
            if member.id == member_id and not (member.rank and attempt.freed_at):
                return Lease(session, job, attempt, member)
    raise Fenced


def claim(session: Session, member_id: str, worker: str, settings: Settings) -> Lease:
    """Succeeds once for each member, however often its message arrives."""
    lease = hold(session, member_id)
    if lease.member.claimed_at or lease.member.worker != worker:
        raise Fenced
    moment = now(session)
    lease.member.claimed_at = moment
    lease.member.lease_expires_at = moment + timedelta(seconds=settings.lease_seconds)
    if lease.attempt.started_at is None:
        lease.attempt.started_at = lease.attempt.counted_until = moment
    return lease


def release(session: Session, member_id: str) -> None:
    """Free the devices of a member whose trainer is gone, or never started."""
    session.execute(
        update(Member)
        .where(Member.id == member_id, Member.released_at.is_(None))
        .values(released_at=now(session))
    )
    session.execute(delete(Allocation).where(Allocation.member_id == member_id))


def free_devices(lease: Lease) -> None:
    """For member 0, whose trainer is gone. The others are fenced, and so release their own."""
    count_time(lease.session, lease.job, lease.attempt)
    lease.attempt.freed_at = now(lease.session)
    lease.session.execute(delete(Allocation).where(Allocation.member_id == lease.member.id))


def count_time(session: Session, job: Job, attempt: Attempt) -> None:
    devices = sum(len(member.devices) for member in attempt.members)
    if devices and attempt.counted_until and not attempt.freed_at:
        moment = now(session)
        job.gpu_seconds += devices * (moment - attempt.counted_until).total_seconds()
        attempt.counted_until = moment


def end(
    session: Session,
    job: Job,
    attempt: Attempt,
    reason: EndReason,
    error: ErrorInfo | None = None,
    settings: Settings | None = None,
) -> None:
    """End a locked job's live attempt. `settings` are needed for the reasons that retry."""
    count_time(session, job, attempt)
    attempt.end_reason = reason
    attempt.error = error.model_dump() if error else None
    attempt.ended_at = now(session)
    for member in attempt.members:
        if member.claimed_at is None:
            release(session, member.id)

    kind, outcome = WORK_KINDS[attempt.work], reason.outcome
    if reason is EndReason.OUT_OF_MEMORY and not _split_batch_further(job, attempt):
        outcome = Outcome.FAIL
        error = ErrorInfo(
            code=ErrorCode.OUT_OF_MEMORY,
            message=error.message if error else "The job ran out of memory.",
            hint="The batch cannot be split further. Lower image_size or max_length, set "
            "fine_tune to false, or choose a smaller model.",
        )
    if outcome in (Outcome.REQUEUE, Outcome.RETRY) and attempt.stop_reason is EndReason.PAUSED:
        outcome = Outcome.PAUSE

    match outcome:
        case Outcome.ADVANCE:
            job.failures = 0
            move(session, job, JobState.SUCCEEDED if job.validate_only else kind.done)
        case Outcome.FAIL:
            move(session, job, JobState.FAILED, error=error)
        case Outcome.CANCEL:
            move(session, job, JobState.CANCELLED)
        case Outcome.PAUSE:
            move(session, job, JobState.PAUSED)
        case Outcome.REQUEUE:
            _requeue(session, job, reason)
        case Outcome.RETRY:
            assert settings is not None
            _retry(session, job, reason, error, settings)


def more_accumulation(batch_size: int, steps: int, devices: int) -> int | None:
    """The `accumulation_steps` to try after running out of memory. None at one example a pass."""
    most = math.ceil(batch_size / devices)
    return min(most, 2 * steps) if steps < most else None


def _requeue(session: Session, job: Job, reason: EndReason) -> None:
    if job.state is not (waiting := WORK_KINDS[work_due(job)].waiting):
        move(session, job, waiting, reason=reason)


def _retry(
    session: Session, job: Job, reason: EndReason, error: ErrorInfo | None, settings: Settings
) -> None:
    job.failures += 1
    cause = error.message if error else f"It ended as {reason}."
    if job.failures >= settings.max_attempts_without_progress:
        given_up = ErrorInfo(
            code=error.code if error else ErrorCode.TOO_MANY_ATTEMPTS,
            message=f"{job.failures} attempts in a row made no progress. The last: {cause}",
            param=error.param if error else None,
            hint=(error and error.hint) or f"Read the {job.noun}'s log, mend the cause and resume.",
        )
        move(session, job, JobState.FAILED, error=given_up)
        return
    delay = settings.retry_backoff_seconds * 2 ** min(job.failures - 1, 30)
    job.not_before = now(session) + timedelta(
        seconds=min(delay, settings.max_retry_backoff_seconds)
    )
    _requeue(session, job, reason)
    job.waiting = f"It will be tried again shortly. {cause}".replace("\0", "")


def _split_batch_further(job: Job, attempt: Attempt) -> bool:
    if attempt.work is not Work.TRAIN or job.plan is None:
        return False
    # With parameter servers, each member takes whole batches.
    sharing = 1 if attempt.strategy == "parameter_server" else len(attempt.devices)
    if steps := more_accumulation(job.plan["batch_size"], job.plan["accumulation_steps"], sharing):
        job.plan = {**job.plan, "accumulation_steps": steps}
    return steps is not None


def _rewind(session: Session, job: Job) -> str | None:
    """Choose the checkpoint to resume from, and drop the metrics that will be measured again."""
    checkpoint = next(iter(newest_checkpoints(session, job)), None)
    if job.started_at:
        kept = checkpoint.step if checkpoint else -1
        metrics.drop_after(session, job, kept)
        add_event(session, job, "rewind", {"step": max(kept, 0)})
    return checkpoint.id if checkpoint else None
