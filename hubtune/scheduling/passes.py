"""One scheduling pass: end what has lost its lease, start what fits, and make room."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Select, or_, select, update
from sqlalchemy.orm import Session, lazyload

from hubtune.errors import ErrorCode, ErrorInfo, NotFound
from hubtune.scheduling import inventory, wait_reasons
from hubtune.scheduling.capacity import Host, RunningAttempt
from hubtune.scheduling.placement import Request, place
from hubtune.scheduling.turns import QUEUE_ORDER, next_to_validate
from hubtune.settings import Settings
from hubtune.store import predictions
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import attempts
from hubtune.store.lifecycle.booking import Booking
from hubtune.store.lifecycle.states import lock_row
from hubtune.store.lifecycle.work_kinds import WORK_KINDS
from hubtune.store.sql.database import lock_fleet, now
from hubtune.store.sql.tables import Attempt, Job, Member, Worker
from hubtune.views import JobState

# A pass holds the fleet's lock, and on SQLite every writer's. What is over waits for the next.
MOST_STARTS = 20
_MOST_EXPLAINED = 2000

# Through a longer back-off a job's devices would idle for longer than a restart takes.
_BRIEF_BACKOFF = timedelta(seconds=60)


def run_pass(session: Session, settings: Settings, *, expire: bool = True) -> list[Member]:
    """Returns the members to tell their workers about, once the transaction is committed."""
    lock_fleet(session)
    moment = now(session)
    if expire:
        _expire_leases(session, settings, moment)
    registered = select(Worker).options(lazyload(Worker.devices)).order_by(Worker.name)
    workers = session.scalars(registered).all()
    in_use = inventory.members_in_use(session)
    _start_validations(session, settings, moment, workers, in_use)
    if queue := session.execute(_waiting(JobState.QUEUED, moment + _BRIEF_BACKOFF)).all():
        hosts = inventory.hosts(session, settings, moment, workers, in_use)
        _start_training(session, settings, moment, queue, hosts, in_use)
    predictions.sweep(session)
    return _due_messages(session, settings, moment)


def _expire_leases(session: Session, settings: Settings, moment: datetime) -> None:
    overdue = (
        select(Member.id)
        .join(Attempt)
        .where(
            Attempt.ended_at.is_(None),
            Member.released_at.is_(None),
            Member.lease_expires_at <= moment,
        )
    )
    for member_id in session.scalars(overdue).all():
        try:
            lease = attempts.hold(session, member_id)
        except attempts.Fenced:
            continue
        member = lease.member
        if member.lease_expires_at > moment:
            continue
        reason, what = (
            (EndReason.WORKER_LOST, "stopped answering")
            if member.claimed_at
            else (EndReason.NEVER_STARTED, "did not take up the work")
        )
        error = ErrorInfo(code=ErrorCode.UNAVAILABLE, message=f"Worker {member.worker} {what}.")
        attempts.end(session, lease.job, lease.attempt, reason, error, settings)


def _waiting(state: JobState, due_by: datetime) -> Select[*tuple[Any, ...]]:
    under_way = select(Attempt.id).where(Attempt.job_id == Job.id, Attempt.ended_at.is_(None))
    return (
        select(Job.id, Job.gpus, Job.strategy, Job.priority, Job.not_before, Job.key_id)
        .add_columns(Job.waiting)
        .where(
            Job.state == state,
            or_(Job.not_before.is_(None), Job.not_before <= due_by),
            ~under_way.exists(),
        )
        .order_by(*QUEUE_ORDER)
    )


def _lock_if_still(session: Session, job_id: str, state: JobState) -> Job | None:
    """A user may have cancelled, paused or deleted it since the queue was read."""
    try:
        job = lock_row(session, job_id)
    except NotFound:
        return None
    return job if job.state is state else None


def _start_validations(
    session: Session,
    settings: Settings,
    moment: datetime,
    workers: Sequence[Worker],
    in_use: Sequence[Any],
) -> None:
    checking = [member for member in in_use if not WORK_KINDS[member.work].placed]
    busy, holders = Counter(each.worker for each in checking), [each.owner for each in checking]
    slots = [
        (slot, worker.name)
        for worker in workers
        if worker.state_at(moment) == "online"
        for slot in range(busy[worker.name], worker.validation_slots)
    ]
    slots.sort()  # The least busy worker first.
    queue = _waiting(JobState.VALIDATING, moment)
    front = next_to_validate(session, queue, len(slots), holders) if slots else []
    for job_id, (_, worker) in zip(front[:MOST_STARTS], slots, strict=False):
        if job := _lock_if_still(session, job_id, JobState.VALIDATING):
            attempts.start(session, job, [Booking(worker)], settings)
    reason = wait_reasons.for_a_check(
        [Host(each.name, state=each.state_at(moment), drained=each.draining) for each in workers]
    )
    unexplained = queue.where(Job.waiting.is_distinct_from(reason), Job.id.not_in(front))
    rest = session.execute(unexplained.limit(_MOST_EXPLAINED)).all()
    _explain(session, JobState.VALIDATING, rest, {row.id: reason for row in rest})


def _start_training(
    session: Session,
    settings: Settings,
    moment: datetime,
    queue: Sequence[Any],
    hosts: list[Host],
    in_use: Sequence[Any],
) -> None:
    requests = (
        Request(
            job_id, gpus, strategy, priority, not_before is None or not_before <= moment, key_id
        )
        for job_id, gpus, strategy, priority, not_before, key_id, _ in queue
    )
    decisions = place(requests, hosts, MOST_STARTS, inventory.allowances(session, in_use))
    for job_id, placement in decisions.placed.items():
        job = _lock_if_still(session, job_id, JobState.QUEUED)
        # It may have been paused, and resumed with another `gpus`.
        if job and job.gpus == sum(len(booking.devices) for booking in placement.bookings):
            attempts.start(session, job, placement.bookings, settings, placement.strategy)
    for job_id, victims in decisions.victims.items():
        if _lock_if_still(session, job_id, JobState.QUEUED):
            for victim in victims:
                _preempt(session, victim)
    _explain(session, JobState.QUEUED, queue, decisions.waiting)


def _preempt(session: Session, victim: RunningAttempt) -> None:
    job_id = session.scalar(select(Attempt.job_id).where(Attempt.id == victim.attempt_id))
    job = _lock_if_still(session, job_id, JobState.RUNNING) if job_id else None
    attempt = attempts.live_attempt(session, job) if job else None
    if job and attempt and attempt.stop_reason is None and not attempt.freed_at:
        if attempt.started_at:
            attempt.stop_reason = EndReason.PREEMPTED
        else:  # No trainer has anything to save.
            attempts.end(session, job, attempt, EndReason.PREEMPTED)


def _explain(
    session: Session, state: JobState, queue: Sequence[Any], reasons: Mapping[str, str]
) -> None:
    stale = [job_id for job_id, *_, shown in queue if reasons.get(job_id, shown) != shown]
    changed: defaultdict[str, list[str]] = defaultdict(list)
    for job_id in stale[:_MOST_EXPLAINED]:
        changed[reasons[job_id]].append(job_id)
    for reason, ids in changed.items():
        # A reason is not worth waiting for a lock: the next pass writes it.
        unlocked = select(Job.id).where(Job.id.in_(ids), Job.state == state)
        session.execute(
            update(Job)
            .where(Job.id.in_(unlocked.with_for_update(skip_locked=True, key_share=True)))
            .values(waiting=reason)
            .execution_options(synchronize_session=False)
        )


def _due_messages(session: Session, settings: Settings, moment: datetime) -> list[Member]:
    long_ago = moment - timedelta(seconds=settings.resend_seconds)
    due = session.scalars(
        select(Member)
        .where(
            Member.released_at.is_(None),
            Member.claimed_at.is_(None),
            or_(Member.sent_at.is_(None), Member.sent_at <= long_ago),
        )
        .with_for_update(skip_locked=True, key_share=True)
    ).all()
    for member in due:
        member.sent_at = moment
    return list(due)
