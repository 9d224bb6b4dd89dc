"""What a member writes about its job. Each takes the `Held` that passing the fence gave."""

from collections.abc import Mapping, Sequence

from sqlalchemy import delete, select

from hubtune import views
from hubtune.events import Checkpointed, MetricPoint
from hubtune.reports import DataReport, Progress, Resolved, Result
from hubtune.store import metrics
from hubtune.store.files import orphans
from hubtune.store.files.artifacts import StoredFile
from hubtune.store.lifecycle.attempts import Held, newest_checkpoints
from hubtune.store.lifecycle.end_reasons import EndReason
from hubtune.store.lifecycle.states import add_event
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Allocation, Artifact, Checkpoint, Device, LogLine, new_id

NEWEST_CHECKPOINTS_KEPT = 2


def set_progress(held: Held, progress: Progress) -> None:
    held.job.progress = progress.model_dump()
    add_event(held.session, held.job, "progress", held.job.progress)


def set_validated(held: Held, plan: Resolved, data: DataReport) -> None:
    held.job.plan = held.job.resolved = plan.model_dump(mode="json")
    held.job.data = data.model_dump(mode="json")


def set_resolved(held: Held, resolved: Resolved) -> None:
    held.job.resolved = resolved.model_dump(mode="json")


def warn(held: Held, code: str, message: str) -> None:
    """Once for each code in an attempt."""
    if code not in held.job.warnings:
        held.job.warnings = held.job.warnings | {code: message}
        add_logs(held, [f"Warning: {message}"])
        add_event(held.session, held.job, "warning", {"code": code, "message": message})


def forget_warnings(held: Held) -> None:
    """A new attempt may have other devices."""
    held.job.warnings = {}


def add_metrics(held: Held, points: Sequence[MetricPoint]) -> None:
    rows = list({(p.split, p.name, p.step): p.model_dump() for p in points}.values())
    if rows:
        metrics.add(held.session, held.job, rows)
        add_event(held.session, held.job, "metrics", {"points": rows})


def add_device_metrics(held: Held, step: int) -> list[MetricPoint]:
    """The latest heartbeat's readings of its GPUs, filed under a step of its training."""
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
    add_metrics(held, points)
    return points


def add_logs(held: Held, lines: Sequence[str]) -> None:
    moment = now(held.session)
    for line in lines:
        held.job.log_count += 1
        held.session.add(
            LogLine(
                job_id=held.job.id,
                id=held.job.log_count,
                attempt_id=held.attempt.id,
                message=line.replace("\0", ""),  # PostgreSQL cannot store NUL.
                created_at=moment,
            )
        )


def trim_logs(held: Held, most_lines: int) -> None:
    """The newest lines stay, since they tell how the job ended."""
    if (last := held.job.log_count - most_lines) > 0:
        held.session.flush()
        old = delete(LogLine).where(LogLine.job_id == held.job.id, LogLine.id <= last)
        held.session.execute(old.execution_options(synchronize_session=False))


def add_checkpoint(held: Held, event: Checkpointed, stored: StoredFile) -> None:
    session, job = held.session, held.job
    new = Checkpoint(
        id=new_id(),
        job_id=job.id,
        created_at=now(session),
        **event.model_dump(include={"step", "phase", "metrics", "best"}),
        **vars(stored),
    )
    earlier = newest_checkpoints(session, job)
    if new.step > job.furthest_step:  # Redoing the steps of a damaged checkpoint is no progress.
        job.furthest_step, job.failures = new.step, 0
    if new.best:
        for checkpoint in earlier:
            checkpoint.best = False
    superseded = [old for old in earlier[NEWEST_CHECKPOINTS_KEPT - 1 :] if not old.best]
    for checkpoint in superseded:
        _drop(held, checkpoint)
    session.add(new)
    orphans.keep(session, stored.key)
    view = views.Checkpoint.model_validate(new, from_attributes=True)
    add_event(session, job, "checkpoint", view.model_dump(mode="json"))


def drop_starting_checkpoint(held: Held) -> None:
    """It is damaged, so the next attempt starts from the one before."""
    if checkpoint := held.session.get(Checkpoint, held.attempt.checkpoint_id):
        _drop(held, checkpoint)
        add_logs(held, [f"The checkpoint of step {checkpoint.step} is damaged, and is dropped."])


def ask_to_stop(held: Held, reason: EndReason) -> None:
    held.attempt.stop_reason = held.attempt.stop_reason or reason


def set_result(held: Held, result: Result, files: Mapping[str, StoredFile]) -> None:
    held.job.result = result.model_dump(mode="json")
    for name, stored in files.items():
        held.session.add(Artifact(job_id=held.job.id, name=name, **vars(stored)))
        orphans.keep(held.session, stored.key)


def _drop(held: Held, checkpoint: Checkpoint) -> None:
    held.session.delete(checkpoint)
    orphans.discard(held.session, checkpoint.key)
