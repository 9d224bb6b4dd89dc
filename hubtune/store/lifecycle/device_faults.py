"""Setting aside a device on which different jobs keep failing. `fleet.enable` brings it back."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from hubtune.settings import Settings
from hubtune.store.lifecycle.attempts import Lease
from hubtune.store.sql.tables import Device, Member


def blame(lease: Lease, settings: Settings) -> list[str]:
    """Count the job against its member's devices. Returns those that this sets aside."""
    job = lease.job.sweep_id or lease.job.id  # What breaks one trial breaks them all.
    elsewhere = select(Device.failed_jobs).where(Device.worker != lease.member.worker)
    if any(job in failed for failed in lease.session.scalars(elsewhere)):
        return []  # The job is the likelier cause, and a few like it must not empty the fleet.
    set_aside = []
    for device in _devices(lease.session, lease.member):
        if job not in device.failed_jobs:
            device.failed_jobs = [*device.failed_jobs, job]
            if len(device.failed_jobs) >= settings.max_failed_jobs_per_device:
                device.set_aside = True
                set_aside.append(device.name)
    return set_aside


def clear(lease: Lease) -> None:
    """The attempt has succeeded, so all of its devices work."""
    for member in lease.attempt.members:
        for device in _devices(lease.session, member):
            device.failed_jobs = []


def _devices(session: Session, member: Member) -> Sequence[Device]:
    return session.scalars(
        select(Device).where(Device.worker == member.worker, Device.name.in_(member.devices))
    ).all()
