"""One scheduling pass: end what has lost its lease, then start what fits."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, ErrorInfo, NotFound
from hubtune.settings import Settings
from hubtune.store import attempts, predictions
from hubtune.store.database import lock_fleet, now
from hubtune.store.end_reasons import EndReason
from hubtune.store.placement import Host, Request, Seat, place
from hubtune.store.states import lock_job
from hubtune.store.tables import Attempt, Job, Member, Work, Worker
from hubtune.views import JobState

QUEUE_ORDER = (Job.priority.desc(), Job.created_at, Job.id)


def run_pass(session: Session, settings: Settings, *, expire: bool = True) -> list[Member]:
    """Returns the members to tell their workers about, once the transaction is committed."""
    lock_fleet(session)
    moment = now(session)
    if expire:
        _expire_leases(session, settings, moment)
    workers = [
        worker
        for worker in session.scalars(select(Worker).order_by(Worker.name))
        if worker.state_at(moment) == "online"
    ]
    in_use = session.execute(
        select(Member.worker, Member.devices, Member.ports, Attempt.work)
        .join(Attempt)
        .where(Member.released_at.is_(None))
    ).all()
    _start_validations(session, settings, moment, workers, in_use)
    _start_training(session, settings, moment, _hosts(workers, in_use, _suspect_ports(session)))
    predictions.sweep(session)
    return _due_messages(session, settings, moment)


def queue_places(session: Session) -> dict[str, int]:
    """Each queued job's place, from 1."""
    queued = select(Job.id).where(Job.state == JobState.QUEUED).order_by(*QUEUE_ORDER)
    return {job_id: place for place, job_id in enumerate(session.scalars(queued), 1)}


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
            held = attempts.hold(session, member_id)
        except attempts.Fenced:
            continue
        member = held.member
        if member.lease_expires_at > moment:
            continue
        reason, what = (
            (EndReason.WORKER_LOST, "stopped answering")
            if member.claimed_at
            else (EndReason.NEVER_STARTED, "did not take up the work")
        )
        error = ErrorInfo(code=ErrorCode.UNAVAILABLE, message=f"Worker {member.worker} {what}.")
        attempts.end(session, held.job, held.attempt, reason, error, settings)


def _waiting(session: Session, state: JobState, moment: datetime) -> Sequence[Any]:
    under_way = select(Attempt.id).where(Attempt.job_id == Job.id, Attempt.ended_at.is_(None))
    return session.execute(
        select(Job.id, Job.gpus, Job.strategy, Job.waiting)
        .where(
            Job.state == state,
            or_(Job.not_before.is_(None), Job.not_before <= moment),
            ~under_way.exists(),
        )
        .order_by(*QUEUE_ORDER)
    ).all()


def _lock_if_still(session: Session, job_id: str, state: JobState) -> Job | None:
    """A user may have cancelled, paused or deleted it since the queue was read."""
    try:
        job = lock_job(session, job_id)
    except NotFound:
        return None
    return job if job.state is state else None


def _start_validations(
    session: Session,
    settings: Settings,
    moment: datetime,
    workers: list[Worker],
    in_use: Sequence[Any],
) -> None:
    busy = Counter(use.worker for use in in_use if use.work is Work.VALIDATE)
    slots = [
        (slot, worker.name)
        for worker in workers
        for slot in range(busy[worker.name], worker.validation_slots)
    ]
    slots.sort()  # The least busy worker first.
    queue = _waiting(session, JobState.VALIDATING, moment)
    for row, (_, worker) in zip(queue, slots, strict=False):
        if job := _lock_if_still(session, row.id, JobState.VALIDATING):
            attempts.start(session, job, [Seat(worker)], settings)
    reason = "Waiting for a worker to check it." if workers else "No worker is online."
    _explain(session, JobState.VALIDATING, queue, {row.id: reason for row in queue[len(slots) :]})


def _start_training(
    session: Session, settings: Settings, moment: datetime, hosts: list[Host]
) -> None:
    queue = _waiting(session, JobState.QUEUED, moment)
    requests = {row.id: Request(row.id, row.gpus, row.strategy) for row in queue}
    decisions = place(list(requests.values()), hosts)
    for job_id, placement in decisions.placed.items():
        job = _lock_if_still(session, job_id, JobState.QUEUED)
        if job and job.gpus == requests[job_id].gpus:
            attempts.start(session, job, placement.seats, settings, placement.strategy)
    _explain(session, JobState.QUEUED, queue, decisions.waiting)


def _suspect_ports(session: Session) -> dict[tuple[str, int], int]:
    """Ports on which queued jobs met a host fault, latest highest. They may be taken."""
    members = session.execute(
        select(Member.worker, Member.ports)
        .join(Attempt)
        .join(Job, Job.id == Attempt.job_id)
        .where(Job.state == JobState.QUEUED, Attempt.end_reason == EndReason.HOST_FAULT)
        .order_by(Attempt.ended_at)
    )
    return {(m.worker, port): rank for rank, m in enumerate(members, 1) for port in m.ports}


def _hosts(
    workers: list[Worker], in_use: Sequence[Any], suspect: dict[tuple[str, int], int]
) -> list[Host]:
    cpu_jobs = Counter(use.worker for use in in_use if use.work is Work.TRAIN and not use.devices)
    taken = {(use.worker, port) for use in in_use for port in use.ports}
    # Workers on one machine share its ports.
    address_of = {worker.name: worker.address for worker in workers}
    busy_ports = {(address_of.get(worker), port) for worker, port in taken}
    sharing: defaultdict[str, list[str]] = defaultdict(list)
    for worker in workers:
        sharing[worker.address].append(worker.name)

    def free_ports(worker: Worker) -> tuple[int, ...]:
        peers = sharing[worker.address]
        free = (
            port
            for port in range(worker.first_port, worker.last_port + 1)
            if peers[port % len(peers)] == worker.name and (worker.address, port) not in busy_ports
        )
        return tuple(sorted(free, key=lambda port: suspect.get((worker.name, port), 0)))

    return [
        Host(
            name=worker.name,
            kind=worker.devices[0].kind if worker.devices else "cpu",
            capacity=sum(device.state in ("free", "assigned") for device in worker.devices),
            free=tuple(device.name for device in worker.devices if device.state == "free"),
            address=worker.address,
            free_ports=free_ports(worker),
            free_cpu_slots=worker.cpu_job_slots - cpu_jobs[worker.name],
        )
        for worker in workers
    ]


def _explain(
    session: Session, state: JobState, queue: Sequence[Any], reasons: dict[str, str]
) -> None:
    changed: defaultdict[str, list[str]] = defaultdict(list)
    for row in queue:
        if row.id in reasons and reasons[row.id] != row.waiting:
            changed[reasons[row.id]].append(row.id)
    for reason, ids in changed.items():
        for start in range(0, len(ids), 10_000):  # Both databases cap a statement's parameters.
            batch = Job.id.in_(ids[start : start + 10_000])
            session.execute(update(Job).where(batch, Job.state == state).values(waiting=reason))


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
