"""Sweeps as the API shows them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from hubtune import sweeps as views
from hubtune.store.lifecycle.sweeps import no_such_sweep
from hubtune.store.queries import bad_cursor
from hubtune.store.sql.sweep_tables import Sweep, Trial
from hubtune.store.sql.tables import Job
from hubtune.views import JobState, Page

_DERIVED = {"rungs", "trials", "warnings", "gpu_seconds", "updated_at"}
_COPIED_FIELDS = views.SweepView.model_fields.keys() - _DERIVED
_TRIALS = (
    select(Trial.sweep_id, Trial.number, Trial.job_id, Trial.settings, Trial.reached, Trial.pruned)
    .add_columns(Trial.planned_steps, Job.state, Job.error, Job.progress, Job.furthest_step)
    .add_columns(Job.gpu_seconds, Job.updated_at)
    .join(Job, Job.id == Trial.job_id)
    .order_by(Trial.number)
)


def existing(session: Session, sweep_id: str) -> Sweep:
    if (row := session.get(Sweep, sweep_id)) is None:
        raise no_such_sweep(sweep_id)
    return row


def sweep(session: Session, sweep_id: str) -> views.SweepView:
    return _views(session, [existing(session, sweep_id)])[0]


def sweeps(
    session: Session,
    *,
    states: Sequence[JobState],
    owner: str | None,
    id_prefix: str | None,
    limit: int,
    after: str | None,
) -> Page[views.SweepView]:
    """Newest first."""
    query = select(Sweep).order_by(Sweep.created_at.desc(), Sweep.id.desc())
    if after is not None:
        if (last := session.get(Sweep, after)) is None:
            raise bad_cursor(after)
        query = query.where(tuple_(Sweep.created_at, Sweep.id) < (last.created_at, last.id))
    if states:
        query = query.where(Sweep.state.in_(states))
    if owner is not None:
        query = query.where(Sweep.owner == owner)
    if id_prefix:
        query = query.where(Sweep.id.startswith(id_prefix.lower(), autoescape=True))
    rows = session.scalars(query.limit(limit + 1)).all()
    return Page(data=_views(session, rows[:limit]), has_more=len(rows) > limit)


def _views(session: Session, rows: Sequence[Sweep]) -> list[views.SweepView]:
    trials = defaultdict(list)
    for trial in session.execute(_TRIALS.where(Trial.sweep_id.in_([row.id for row in rows]))):
        trials[trial.sweep_id].append(trial)
    return [_view(row, trials[row.id]) for row in rows]


def _view(row: Sweep, trials: Sequence[Any]) -> views.SweepView:
    failures = [
        f"Trial {each.number} failed: {each.error['message']}" for each in trials if each.error
    ]
    return views.SweepView(
        **{name: getattr(row, name) for name in _COPIED_FIELDS},
        updated_at=max([row.updated_at, *(each.updated_at for each in trials)]),
        rungs=[rung.share for rung in row.rungs],
        gpu_seconds=max(row.gpu_seconds, sum(each.gpu_seconds for each in trials)),
        trials=[_trial_view(each, row.metric["name"] if row.metric else "") for each in trials],
        warnings=[*row.warnings, *failures],
    )


def _trial_view(row: Any, metric: str) -> views.Trial:
    scores = [each["metrics"][metric] for each in row.reached if metric in each["metrics"]]
    steps = max(row.furthest_step, row.progress["step"] if row.progress else 0)
    is_trained = any(each["share"] == 1 for each in row.reached)  # Perhaps it stopped early.
    return views.Trial(
        number=row.number,
        job_id=row.job_id,
        state=row.state,
        settings=row.settings,
        score=scores[-1] if scores else None,
        scores=scores,
        pruned=row.pruned,
        steps=steps,
        planned_steps=steps if is_trained else row.planned_steps,
        error=row.error,
    )
