"""A job's GPUs as metrics: the latest heartbeat's readings, filed under a step of its training."""

from sqlalchemy import select

from hubtune.events import MetricPoint
from hubtune.store.lifecycle import records
from hubtune.store.lifecycle.attempts import Held
from hubtune.store.sql.tables import Allocation, Device


def add_device_metrics(held: Held, step: int) -> list[MetricPoint]:
    readings = held.session.execute(
        select(Device.worker, Device.name, Device.utilization, Device.memory_used)
        .join(Device.allocation)
        .where(Allocation.member_id.in_([member.id for member in held.attempt.members]))
    )
    points = [
        MetricPoint(split="system", name=f"{what}/{worker}/{name}", step=step, value=value)
        for worker, name, utilization, memory in readings
        for what, value in (("utilization", utilization), ("memory_bytes", memory))
        if value is not None
    ]
    records.add_metrics(held, points)
    return points
