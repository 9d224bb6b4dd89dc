"""Setting aside a device on which different jobs keep failing. `fleet.enable` brings it back."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from hubtune.settings import Settings
from hubtune.store.lifecycle.attempts import Held
from hubtune.store.sql.tables import Device, Member


def blame(held: Held, settings: Settings) -> list[str]:
    """Count the job against its member's devices. Returns those that this sets aside."""
    elsewhere = select(Device.failed_jobs).where(Device.worker != held.member.worker)
    if any(held.job.id in failed for failed in held.session.scalars(elsewhere)):
        return []  # The job is the likelier cause, and a few like it must not empty the fleet.
    set_aside = []
    for device in _devices(held.session, held.member):
        if held.job.id not in device.failed_jobs:
            device.failed_jobs = [*device.failed_jobs, held.job.id]
            if len(device.failed_jobs) >= settings.max_failed_jobs_per_device:
                device.set_aside = True
                set_aside.append(device.name)
    return set_aside


def clear(held: Held) -> None:
    """The attempt has succeeded, so all of its devices work."""
    for member in held.attempt.members:
        for device in _devices(held.session, member):
            device.failed_jobs = []


def _devices(session: Session, member: Member) -> Sequence[Device]:
    return session.scalars(
        select(Device).where(Device.worker == member.worker, Device.name.in_(member.devices))
    ).all()
