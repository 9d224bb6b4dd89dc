"""The read side of the store: rows as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Select, func, or_, select, tuple_
from sqlalchemy.orm import Session, selectinload

from hubtune import views
from hubtune.errors import ErrorCode, NotFound, Refusal
from hubtune.store import tables
from hubtune.store.database import now
from hubtune.store.scheduling import queue_places
from hubtune.store.tables import Job, JobTag, Metric, Work
from hubtune.views import JobState, JobView, Page

View = TypeVar("View", bound=BaseModel)

_COPIED_FIELDS = JobView.model_fields.keys() - {"attempts", "waiting"}


def job_state(session: Session, job_id: str) -> JobState:
    state = session.scalar(select(Job.state).where(Job.id == job_id))
    if state is None:
        raise _no_such_job(job_id)
    return state


def job(session: Session, job_id: str) -> JobView:
    row = session.get(Job, job_id)
    if row is None:
        raise _no_such_job(job_id)
    return _job_views(session, [row])[0]


def jobs(
    session: Session,
    *,
    limit: int,
    after: str | None = None,
    states: Sequence[JobState] = (),
    tags: Sequence[str] = (),
    owner: str | None = None,
) -> Page[JobView]:
    """Newest first: jobs in any of `states` that have all of `tags`."""
    query = select(Job).order_by(Job.created_at.desc(), Job.id.desc())
    if after is not None:
        last = session.get(Job, after)
        if last is None:
            raise _bad_cursor(after)
        query = query.where(tuple_(Job.created_at, Job.id) < (last.created_at, last.id))
    if states:
        query = query.where(Job.state.in_(states))
    if owner is not None:
        query = query.where(Job.owner == owner)
    for tag in tags:
        query = query.where(Job.id.in_(select(JobTag.job_id).where(JobTag.tag == tag)))
    rows = session.scalars(query.options(selectinload(Job.attempts)).limit(limit + 1)).all()
    return Page(data=_job_views(session, rows[:limit]), has_more=len(rows) > limit)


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
            raise _bad_cursor(after)
        query = query.where(tuple_(row.step, row.id) > (last.step, last.id))
    return _page(session, query, views.Checkpoint, limit)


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
            hint=f"It has: {names}." if names else "A job has artifacts once it has trained.",
        )
    return row


def metrics(session: Session, job_id: str, max_points: int | None) -> list[views.MetricSeries]:
    """`max_points` keeps that many evenly spaced points of a series, its ends among them."""
    series = (Metric.split, Metric.name)
    query: Select[*tuple[Any, ...]] = select(*series, Metric.step, Metric.value).where(
        Metric.job_id == job_id
    )
    if max_points is not None:
        numbered = query.add_columns(
            (func.row_number().over(partition_by=series, order_by=Metric.step) - 1).label("place"),
            (func.count().over(partition_by=series) - 1).label("gaps"),
        ).subquery()
        point, kept_gaps = numbered.c, max_points - 1
        # True at each place where place * kept_gaps / gaps passes a whole number.
        passes = (point.place * kept_gaps) % func.nullif(point.gaps, 0) < kept_gaps
        query = select(point.split, point.name, point.step, point.value).where(
            or_(point.place == 0, passes)
        )
    rows = session.execute(query.order_by("split", "name", "step"))
    found = []
    for (split, name), points in groupby(rows, key=lambda row: row[:2]):
        _, _, steps, values = map(list, zip(*points, strict=True))
        found.append(views.MetricSeries(split=split, name=name, steps=steps, values=values))
    return found


def workers(session: Session) -> list[views.Worker]:
    moment = now(session)
    rows = session.scalars(select(tables.Worker).order_by(tables.Worker.name))
    return [worker_view(row, moment) for row in rows]


def worker_view(row: tables.Worker, moment: datetime) -> views.Worker:
    return views.Worker(
        name=row.name,
        state=row.state_at(moment),
        drained=row.draining,
        address=row.address,
        last_seen_at=row.last_seen_at,
        devices=[views.Device.model_validate(d, from_attributes=True) for d in row.devices],
    )


def job_counts(session: Session) -> dict[JobState, int]:
    counted = session.execute(select(Job.state, func.count()).group_by(Job.state))
    return dict.fromkeys(JobState, 0) | dict(counted.all())


def _job_views(session: Session, rows: Sequence[Job]) -> list[JobView]:
    queued = [row.id for row in rows if row.state is JobState.QUEUED]
    places = queue_places(session, queued) if queued else {}
    return [_job_view(row, places.get(row.id)) for row in rows]


def _job_view(row: Job, place: int | None) -> JobView:
    is_waiting = row.waiting or row.state is JobState.QUEUED
    reason = row.waiting or "Waiting for the scheduler."
    return JobView(
        **{name: getattr(row, name) for name in _COPIED_FIELDS},
        waiting=views.Waiting(place=place, reason=reason) if is_waiting else None,
        attempts=[
            views.Attempt.model_validate(attempt, from_attributes=True)
            for attempt in row.attempts
            if attempt.work is Work.TRAIN
        ],
    )


def _page(session: Session, query: Select[Any], view: type[View], limit: int) -> Page[View]:
    rows = session.scalars(query.limit(limit + 1)).all()
    data = [view.model_validate(row, from_attributes=True) for row in rows[:limit]]
    return Page(data=data, has_more=len(rows) > limit)


def _no_such_job(job_id: str) -> NotFound:
    return NotFound(
        ErrorCode.NOT_FOUND, f"There is no job {job_id!r}.", hint="`hubtune jobs` lists them."
    )


def _bad_cursor(after: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_REQUEST,
        f"`after` is {after!r}, which is not in this list.",
        param="after",
        hint="Pass the `id` of the last item of the page before, or start again without it.",
    )
