"""The fleet's rows, as placement sees them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from hubtune.scheduling.capacity import SLOT, Host, HostDevices, RunningAttempt
from hubtune.settings import Settings
from hubtune.store import keys
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle.work_kinds import WORK_KINDS
from hubtune.store.sql.tables import Allocation, Attempt, Checkpoint, Device, Job, Member, Worker
from hubtune.views import JobState


def members_in_use(session: Session) -> Sequence[Any]:
    """Every member whose trainer may still be alive."""
    saved = select(func.max(Checkpoint.created_at)).where(Checkpoint.job_id == Job.id)
    return session.execute(
        select(
            *(Member.id, Member.attempt_id, Member.worker, Member.devices, Member.ports),
            *(Attempt.work, Attempt.stop_reason, Attempt.started_at),
            func.coalesce(Attempt.freed_at, Attempt.ended_at).label("let_go_at"),
            *(Job.priority, Job.gpus, Job.key_id, Job.owner),
            saved.scalar_subquery().label("saved_at"),
        )
        .join(Attempt, Attempt.id == Member.attempt_id)
        .join(Job, Job.id == Attempt.job_id)
        .where(Member.released_at.is_(None))
    ).all()


def allowances(session: Session, in_use: Sequence[Any]) -> dict[str, int]:
    """The devices that each key with a cap may still take."""
    left = keys.gpu_caps(session)
    for member in in_use:
        if member.key_id in left and not member.let_go_at:  # A lost host never releases its own.
            left[member.key_id] -= len(member.devices)
    return left


def _add_taken(offered: HostDevices, member: Any, moment: datetime, stuck_before: datetime) -> None:
    """`member` is None if its job was deleted while its trainer lived."""
    if member and member.let_go_at and member.let_go_at < stuck_before:
        offered.out_of_use += ("stuck",)
    elif member is None or member.let_go_at or member.stop_reason:
        offered.freeing += 1
    else:
        started_at = member.started_at or moment
        unsaved = moment - max(started_at, member.saved_at or started_at)
        work = unsaved.total_seconds() * max(member.gpus, 1)
        offered.held += (RunningAttempt(member.priority, work, member.attempt_id),)


def hosts(
    session: Session,
    settings: Settings,
    moment: datetime,
    workers: Sequence[Worker],
    in_use: Sequence[Any],
) -> list[Host]:
    """Every registered worker. Only the fleet's lock adds members, so `in_use` lacks none."""
    stuck_before = moment - timedelta(seconds=settings.stop_timeout_seconds)
    inventories: defaultdict[str, defaultdict[str, HostDevices]] = defaultdict(
        lambda: defaultdict(HostDevices)
    )
    members = {member.id: member for member in in_use}
    devices = session.execute(
        select(Device.worker, Device.name, Device.kind, Device.foreign, Device.set_aside)
        .add_columns(Allocation.member_id)
        .outerjoin(Device.allocation)
        # GPUs that other programs share come last. An idle one's own few bytes do not count.
        .order_by(func.coalesce(Device.memory_used, 0) // 2**28, Device.index)
    )
    for worker, name, kind, foreign, set_aside, member_id in devices:
        offered = inventories[worker][kind]
        if set_aside or (foreign and not member_id):
            offered.out_of_use += ("set_aside" if set_aside else "foreign",)
        elif member_id:
            _add_taken(offered, members.get(member_id), moment, stuck_before)
        else:
            offered.free += (name,)
    for member in in_use:
        if WORK_KINDS[member.work].placed and not member.devices:
            _add_taken(inventories[member.worker][SLOT], member, moment, stuck_before)
    for worker in workers:
        slots = inventories[worker.name][SLOT]
        slots.free = (SLOT,) * (worker.cpu_job_slots - slots.registered)

    online = [worker for worker in workers if worker.state_at(moment) == "online"]
    ports = _free_ports(session, workers, online, in_use)
    return [
        Host(
            name=worker.name,
            inventories=dict(inventories[worker.name]),
            state=worker.state_at(moment),
            address=worker.address,
            free_ports=ports.get(worker.name, ()),
            drained=worker.draining,
        )
        for worker in workers
    ]


def _free_ports(
    session: Session, workers: Sequence[Worker], online: Sequence[Worker], in_use: Sequence[Any]
) -> dict[str, tuple[int, ...]]:
    """Workers on one machine share its ports, so each gets every n-th."""
    address_of = {worker.name: worker.address for worker in workers}
    busy: defaultdict[str | None, set[int]] = defaultdict(set)
    for member in in_use:
        busy[address_of.get(member.worker)].update(member.ports)
    sharing: defaultdict[str, list[Worker]] = defaultdict(list)
    for worker in online:
        sharing[worker.address].append(worker)
    suspect = _suspect_ports(session)
    ports = {}
    for address, peers in sharing.items():
        for turn, worker in enumerate(peers):
            first = worker.first_port + (turn - worker.first_port) % len(peers)
            own = range(first, worker.last_port + 1, len(peers))
            free = [port for port in own if port not in busy[address]]
            if ranks := suspect.get(worker.name):
                free.sort(key=ranks.__getitem__)
            ports[worker.name] = tuple(free)
    return ports


def _suspect_ports(session: Session) -> dict[str, defaultdict[int, int]]:
    """Ports on which queued jobs met a host fault, latest highest. They may be taken."""
    members = session.execute(
        select(Member.worker, Member.ports)
        .join(Attempt)
        .join(Job, Job.id == Attempt.job_id)
        .where(Job.state == JobState.QUEUED, Attempt.end_reason == EndReason.HOST_FAULT)
        .order_by(Attempt.ended_at)
    )
    suspect: dict[str, defaultdict[int, int]] = {}
    for rank, (worker, ports) in enumerate(members, 1):
        suspect.setdefault(worker, defaultdict(int)).update(dict.fromkeys(ports, rank))
    return suspect
