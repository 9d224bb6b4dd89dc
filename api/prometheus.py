"""The figures of `GET /metrics`. All are gauges: deleting jobs would make a counter go back."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from hubtune.store import queries, usage
from hubtune.store.end_reasons import EndReason, Outcome
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Attempt, Job
from hubtune.views import JobState, Worker

_RECENT = timedelta(hours=1)
_FAULTS = [
    EndReason.OUT_OF_MEMORY,
    *(reason for reason in EndReason if reason.outcome in (Outcome.FAIL, Outcome.RETRY)),
]

Figure = tuple[str, str, tuple[str, ...], Iterable[Any]]
"""A name, its help, its labels, and rows of those labels' values and then the figure's."""


def exposition(session: Session) -> bytes:
    moment, registry = now(session), CollectorRegistry()
    figures = (
        *_jobs(session, moment),
        *_recent(session, moment),
        *_fleet(queries.workers(session)),
    )
    for name, meaning, labels, rows in figures:
        gauge = Gauge(f"hubtune_{name}", meaning, labels, registry=registry)
        for *values, figure in rows:
            if figure is not None:
                (gauge.labels(*values) if values else gauge).set(figure)
    return generate_latest(registry)


def _jobs(session: Session, moment: datetime) -> Iterator[Figure]:
    yield "jobs", "Jobs by state.", ("state",), queries.job_counts(session).items()
    # A queued job's last event is the one that queued it.
    queue = select(func.sum(Job.gpus), func.min(Job.updated_at))
    gpus, oldest = session.execute(queue.where(Job.state == JobState.QUEUED)).one()
    yield "queued_gpus", "Devices that queued jobs ask for.", (), [[gpus]]
    longest = (moment - (oldest or moment)).total_seconds()
    yield "longest_wait_seconds", "The longest that a job has now been queued.", (), [[longest]]
    used = [(each.owner, each.gpu_seconds) for each in usage.by_owner(session)]
    yield "gpu_seconds", "Device time by owner, that of deleted jobs included.", ("owner",), used


def _recent(session: Session, moment: datetime) -> Iterator[Figure]:
    since = moment - _RECENT
    waits = select(func.avg(Attempt.waited_seconds)).where(
        or_(Attempt.ended_at.is_(None), Attempt.ended_at > since), Attempt.created_at > since
    )
    meaning = "The mean time in the queue of attempts that began to train in the last hour."
    yield "recent_wait_seconds", meaning, (), session.execute(waits)
    reasons = select(Attempt.end_reason).where(Attempt.ended_at > since)
    ended = Counter(session.scalars(reasons))
    faults = [(reason, ended[reason]) for reason in _FAULTS]
    yield "recent_failed_attempts", "Attempts that failed in the last hour.", ("reason",), faults
    codes = select(Job.error["code"].as_string()).where(
        Job.finished_at > since, Job.state == JobState.FAILED
    )
    failed = Counter(session.scalars(codes)).items()
    yield "recent_failed_jobs", "Jobs that failed in the last hour.", ("code",), failed


def _fleet(workers: list[Worker]) -> Iterator[Figure]:
    states = Counter(worker.state for worker in workers)
    counts = [(state, states[state]) for state in ("online", "draining", "offline")]
    yield "workers", "Workers by state.", ("state",), counts
    up = [(w.name, device) for w in workers if w.state != "offline" for device in w.devices]
    kinds = Counter((device.kind, device.state) for _, device in up)
    rows = [(*labels, count) for labels, count in kinds.items()]
    yield "devices", "Devices of workers that are up.", ("kind", "state"), rows
    for name, meaning, field in (
        ("device_utilization", "A GPU's use, from 0 to 1.", "utilization"),
        ("device_memory_used_bytes", "A GPU's memory in use.", "memory_used"),
        ("device_memory_bytes", "A GPU's memory in all.", "memory_total"),
    ):
        readings = [(worker, device.name, getattr(device, field)) for worker, device in up]
        yield name, meaning, ("worker", "device"), readings
