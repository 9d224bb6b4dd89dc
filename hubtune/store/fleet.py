"""Workers and their devices: registering, the heartbeat, and draining."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta

from sqlalchemy import delete, or_, select, update
from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, ErrorInfo, NotFound, Refusal
from hubtune.settings import Settings
from hubtune.store import predictions
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import attempts
from hubtune.store.sql.database import lock_fleet, now
from hubtune.store.sql.tables import Allocation, Attempt, Device, Member, Worker


@dataclass(frozen=True)
class DeviceReading:
    """A device as its worker sees it now."""

    kind: str
    index: int
    uuid: str | None = None
    model: str | None = None
    memory_total: int | None = None
    memory_used: int | None = None
    utilization: float | None = None
    foreign: bool = False

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.index}"


@dataclass(frozen=True)
class HeartbeatReply:
    """What a heartbeat brings back."""

    live: dict[str, EndReason | None]
    """The running members that may go on, each with the reason to stop, if it is asked to."""
    unattended: list[str]
    """Members that are not running: their messages seem lost, or they were never released."""


def register(
    session: Session,
    settings: Settings,
    name: str,
    identity: str,
    address: str,
    readings: Sequence[DeviceReading],
) -> None:
    """A worker's start. Its last run's trainers are gone, so their work is retried."""
    lock_fleet(session)
    moment = now(session)
    worker = session.get(Worker, name) or Worker(name=name, identity=identity)
    if worker.identity != identity and worker.online_until > moment:
        raise Refusal(
            ErrorCode.INVALID_SETTING,
            f"Another worker named {name} is online.",
            hint="Give this one its own --name.",
        )
    _take_over_gpus(session, name, readings)
    _recover(session, settings, name)
    worker.identity, worker.address, worker.stopping = identity, address, False
    worker.first_port, worker.last_port = settings.worker_first_port, settings.worker_last_port
    worker.validation_slots = settings.validation_slots
    worker.cpu_job_slots = settings.cpu_job_slots
    _seen(session, settings, worker)
    known = {(device.name, device.uuid): device for device in worker.devices}
    worker.devices = [known[r.name, r.uuid] for r in readings if (r.name, r.uuid) in known]
    _note_readings(worker, readings)
    session.add(worker)
    session.flush()  # A renumbered GPU's old row must go before its new one comes.
    worker.devices += [
        Device(name=r.name, **asdict(r)) for r in readings if (r.name, r.uuid) not in known
    ]


def heartbeat(
    session: Session,
    settings: Settings,
    name: str,
    identity: str,
    readings: Sequence[DeviceReading],
    running: Collection[str],
    *,
    stopping: bool = False,
) -> HeartbeatReply:
    worker = session.get(Worker, name)
    if worker is None or worker.identity != identity:
        raise Refusal(ErrorCode.INVALID_SETTING, f"Another worker has taken the name {name}.")
    # A trainer that was there when the readings were taken may have been released since.
    was_there = or_(
        Attempt.freed_at.is_(None), Attempt.freed_at >= worker.last_seen_at, Member.rank > 0
    )
    booked = session.scalars(
        select(Member.devices).join(Attempt).where(Member.id.in_(running), was_there)
    )
    _note_readings(worker, readings, ours={device for devices in booked for device in devices})
    _seen(session, settings, worker)
    worker.stopping = stopping

    goes_on = Attempt.ended_at.is_(None) & or_(Attempt.freed_at.is_(None), Member.rank == 0)
    rows = session.execute(
        select(Member.id, Member.claimed_at, Attempt.created_at, Attempt.stop_reason)
        .add_columns(goes_on.label("goes_on"))
        .join(Attempt)
        .where(Member.worker == name, Member.released_at.is_(None))
    ).all()
    live = {row.id: row.stop_reason for row in rows if row.id in running and row.goes_on}
    # Waiting for a locked row could deadlock. The outbox that holds it calls `keep_lease`.
    renewable = select(Member.id).where(Member.id.in_(live)).with_for_update(skip_locked=True)
    session.execute(
        update(Member).where(Member.id.in_(renewable)).values(lease_expires_at=worker.online_until)
    )
    long_ago = worker.last_seen_at - timedelta(seconds=2 * settings.resend_seconds)
    idle = [row for row in rows if row.id not in running]
    return HeartbeatReply(
        live, [row.id for row in idle if row.claimed_at or row.created_at <= long_ago]
    )


def keep_lease(lease: attempts.Lease) -> None:
    """Make up for the heartbeats that found the member's row locked by this transaction."""
    online_until = select(Worker.online_until).where(Worker.name == lease.member.worker)
    renewed = lease.session.execute(online_until).scalar_one()
    lease.member.lease_expires_at = max(lease.member.lease_expires_at, renewed)


def sign_off(session: Session, name: str, identity: str) -> None:
    """Go offline, and hand back the work that was on its way here."""
    lock_fleet(session)
    worker = session.get(Worker, name)
    if worker is None or worker.identity != identity:
        return
    worker.online_until = now(session)
    unclaimed = select(Member.id).where(
        Member.worker == name, Member.claimed_at.is_(None), Member.released_at.is_(None)
    )
    for member_id in session.scalars(unclaimed).all():
        with suppress(attempts.Fenced):
            lease = attempts.hold(session, member_id)
            attempts.end(session, lease.job, lease.attempt, EndReason.WORKER_STOPPED)
    predictions.hand_back(session, name)


def drain(session: Session, name: str) -> Worker:
    """The worker finishes what it has, and is given nothing new."""
    worker = _named(session, name)
    worker.draining = True
    return worker


def enable(session: Session, name: str) -> Worker:
    """End a drain, and bring back the worker's devices that were set aside."""
    worker = _named(session, name)
    worker.draining = False
    for device in worker.devices:
        device.set_aside, device.failed_jobs = False, []
    return worker


def _named(session: Session, name: str) -> Worker:
    worker = session.get(Worker, name)
    if worker is None:
        raise NotFound(
            ErrorCode.NOT_FOUND,
            f"There is no worker {name!r}.",
            hint="`hubtune workers` lists them.",
        )
    return worker


def _seen(session: Session, settings: Settings, worker: Worker) -> None:
    worker.last_seen_at = now(session)
    worker.online_until = worker.last_seen_at + timedelta(seconds=settings.lease_seconds)


def _note_readings(
    worker: Worker, readings: Sequence[DeviceReading], ours: Collection[str] = ()
) -> None:
    by_name = {reading.name: reading for reading in readings}
    for device in worker.devices:
        if reading := by_name.get(device.name):
            device.memory_used, device.utilization = reading.memory_used, reading.utilization
            device.foreign = reading.foreign and not (device.allocation or device.name in ours)


def _take_over_gpus(session: Session, name: str, readings: Sequence[DeviceReading]) -> None:
    uuids = [reading.uuid for reading in readings if reading.uuid]
    for device in session.scalars(
        select(Device).where(Device.uuid.in_(uuids), Device.worker != name)
    ).all():
        if session.get_one(Worker, device.worker).online_until > now(session):
            raise Refusal(
                ErrorCode.INVALID_SETTING,
                f"Worker {device.worker} already offers the GPU {device.uuid}.",
                hint="Give each worker on a host its own --gpus.",
            )
        session.delete(device)


def _recover(session: Session, settings: Settings, name: str) -> None:
    error = ErrorInfo(code=ErrorCode.UNAVAILABLE, message=f"Worker {name} was restarted.")
    left = select(Member.id).where(Member.worker == name, Member.released_at.is_(None))
    for member_id in session.scalars(left).all():
        with suppress(attempts.Fenced):
            lease = attempts.hold(session, member_id)
            attempts.end(session, lease.job, lease.attempt, EndReason.WORKER_LOST, error, settings)
        attempts.release(session, member_id)
    session.execute(delete(Allocation).where(Allocation.worker == name))
    predictions.hand_back(session, name)
