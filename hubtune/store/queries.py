"""The read side of the store: rows as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Select, exists, func, select, tuple_
from sqlalchemy.orm import Session, selectinload

from hubtune import views
from hubtune.errors import ErrorCode, NotFound, Refusal
from hubtune.store import metrics
from hubtune.store.lifecycle.states import no_such_job
from hubtune.store.lifecycle.work_kinds import WORK_KINDS
from hubtune.store.listing import JobFilter, newest_ids, queue_places
from hubtune.store.sql import tables
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Job
from hubtune.views import JobState, JobView, Page

View = TypeVar("View", bound=BaseModel)

_COPIED_FIELDS = JobView.model_fields.keys() - {"attempts", "waiting", "best", "last_event_id"}


def job_state(session: Session, job_id: str) -> JobState:
    state = session.scalar(select(Job.state).where(Job.id == job_id, Job.parent_id.is_(None)))
    if state is None:
        raise no_such_job(job_id)
    return state


def job(session: Session, job_id: str) -> JobView:
    row = session.get(Job, job_id)
    if row is None or row.parent_id:
        raise no_such_job(job_id)
    return _job_views(session, [row])[0]


def jobs(
    session: Session, wanted: JobFilter, *, limit: int, after: str | None = None
) -> Page[JobView]:
    """Newest first."""
    last = None
    if after is not None and (last := session.get(Job, after)) is None:
        raise bad_cursor(after)
    ids = session.scalars(newest_ids(wanted, last).limit(limit + 1)).all()
    page = select(Job).where(Job.id.in_(ids[:limit])).options(selectinload(Job.attempts))
    rows = session.scalars(page.order_by(Job.created_at.desc(), Job.id.desc())).all()
    return Page(data=_job_views(session, rows), has_more=len(ids) > limit)


def events(session: Session, job_id: str, *, after: int, limit: int) -> Page[views.JobEvent]:
    event = tables.Event
    query = select(event).where(event.job_id == job_id, event.id > after).order_by(event.id)
    return _page(session, query, views.JobEvent, limit)


def logs(session: Session, job_id: str, *, after: int, limit: int) -> Page[views.LogLine]:
    line = tables.LogLine
    query = select(line).where(line.job_id == job_id, line.id > after).order_by(line.id)
    return _page(session, query, views.LogLine, limit)


def checkpoints(
    session: Session, job_id: str, *, after: str | None, limit: int
) -> Page[views.Checkpoint]:
    row = tables.Checkpoint
    query = select(row).where(row.job_id == job_id).order_by(row.step, row.id)
    if after is not None:
        last = session.get(row, after)
        if last is None:
            raise bad_cursor(after)
        query = query.where(tuple_(row.step, row.id) > (last.step, last.id))
    rows = session.scalars(query.limit(limit + 1)).all()
    data = [metrics.checkpoint_view(session, each) for each in rows[:limit]]
    return Page(data=data, has_more=len(rows) > limit)


def artifacts(session: Session, job_id: str) -> list[views.Artifact]:
    row = tables.Artifact
    found = session.scalars(select(row).where(row.job_id == job_id).order_by(row.name))
    return [views.Artifact.model_validate(each, from_attributes=True) for each in found]


def stored_artifact(session: Session, job_id: str, name: str) -> tables.Artifact:
    row = session.get(tables.Artifact, (job_id, name))
    if row is None:
        names = ", ".join(each.name for each in artifacts(session, job_id))
        raise NotFound(
            ErrorCode.NOT_FOUND,
            f"Job {job_id} has no artifact {name!r}.",
            hint=f"It has: {names}." if names else "A job has artifacts once it has been exported.",
        )
    return row


def deliveries(
    session: Session, job_id: str, *, after: int, limit: int
) -> Page[views.WebhookDelivery]:
    row = tables.Delivery
    query = select(row).where(row.job_id == job_id, row.id > after).order_by(row.id)
    return _page(session, query, views.WebhookDelivery, limit)


def workers(session: Session) -> list[views.Worker]:
    moment = now(session)
    rows = session.scalars(select(tables.Worker).order_by(tables.Worker.name))
    return [worker_view(session, row, moment) for row in rows]


def worker_view(session: Session, row: tables.Worker, moment: datetime) -> views.Worker:
    return views.Worker(
        name=row.name,
        state=row.state_at(moment),
        drained=row.draining,
        address=row.address,
        last_seen_at=row.last_seen_at,
        devices=[_device_view(session, each) for each in row.devices],
        cpu_job_ids=_cpu_job_ids(session, row),
    )


def _cpu_job_ids(session: Session, row: tables.Worker) -> list[str]:
    member, attempt = tables.Member, tables.Attempt
    is_booked = exists().where(tables.Allocation.member_id == member.id)
    found = session.scalars(
        select(func.coalesce(Job.parent_id, Job.id))
        .select_from(member)
        .join(attempt)
        .join(Job, Job.id == attempt.job_id)
        .where(member.worker == row.name, member.released_at.is_(None), ~is_booked)
        .where(attempt.ended_at.is_(None))
    )
    return sorted(set(found))


def _device_view(session: Session, row: tables.Device) -> views.Device:
    view = views.Device.model_validate(row, from_attributes=True)
    if row.allocation:
        view.job_id = holder = row.allocation.job_id
        if parent_id := session.scalar(select(Job.parent_id).where(Job.id == holder)):
            view.job_id, view.batch_id = parent_id, holder
    return view


def job_counts(session: Session) -> dict[JobState, int]:
    counted = session.execute(
        select(Job.state, func.count()).where(Job.parent_id.is_(None)).group_by(Job.state)
    )
    return dict.fromkeys(JobState, 0) | dict(counted.all())


def waiting_count(session: Session, owner: str) -> int:
    waiting = Job.state.in_([JobState.VALIDATING, JobState.QUEUED])
    return session.execute(select(func.count()).where(waiting, Job.owner == owner)).scalar_one()


def _job_views(session: Session, rows: Sequence[Job]) -> list[JobView]:
    places = queue_places(session, rows)
    return [_job_view(row, places.get(row.id)) for row in rows]


def _job_view(row: Job, place: int | None) -> JobView:
    copied = {name: getattr(row, name) for name in _COPIED_FIELDS}
    return JobView(
        **copied, **standing(row, place), best=metrics.best_of(row), last_event_id=row.event_count
    )


def standing(row: Job, place: int | None) -> dict[str, Any]:
    """A view's `waiting` and `attempts`."""
    is_waiting = row.waiting or row.state is JobState.QUEUED
    reason = row.waiting or "Waiting for the scheduler."
    return {
        "waiting": views.Waiting(place=place, reason=reason) if is_waiting else None,
        "attempts": [
            views.Attempt.model_validate(attempt, from_attributes=True)
            for attempt in (row.attempts if row.token else ())  # A new job needs no query.
            if WORK_KINDS[attempt.work].placed
        ],
    }


def _page(session: Session, query: Select[Any], view: type[View], limit: int) -> Page[View]:
    rows = session.scalars(query.limit(limit + 1)).all()
    data = [view.model_validate(row, from_attributes=True) for row in rows[:limit]]
    return Page(data=data, has_more=len(rows) > limit)


def bad_cursor(after: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_REQUEST,
        f"`after` is {after!r}, which is not in this list.",
        param="after",
        hint="Pass the `id` of the last item of the page before, or start again without it.",
    )
