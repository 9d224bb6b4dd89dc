"""A sweep's trials. Each is a job, and a row that says how far it may go and what it scored."""

import math
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from hubtune.events import Reached
from hubtune.reports import Resolved
from hubtune.search.space import Point, job_with
from hubtune.spec import JobSpec
from hubtune.store.files import orphans
from hubtune.store.lifecycle import attempts, jobs
from hubtune.store.lifecycle.attempts import Lease
from hubtune.store.lifecycle.states import move
from hubtune.store.sql.sweep_tables import Sweep, Trial
from hubtune.store.sql.tables import Job
from hubtune.views import JobState


class Entrant(NamedTuple):
    trial: Trial
    job: Job

    @property
    def is_lost(self) -> bool:
        return self.job.state in (JobState.FAILED, JobState.CANCELLED)


class Forerunners(NamedTuple):
    """What a trial that is about to validate can go by."""

    first: Entrant | None = None
    """The first to have validated."""
    twin: Entrant | None = None
    """One that has read the model and the data as this one would."""
    inspection: dict[str, Any] | None = None
    """The twin's."""


def add(session: Session, sweep: Sweep, number: int, point: Point) -> Entrant:
    spec = job_with(JobSpec.model_validate(sweep.spec["job"]), point)
    if name := sweep.spec["name"] or spec.name:
        spec = spec.model_copy(update={"name": f"{name[:185]}, trial {number}"})
    jobs.check_source_job(session, spec)  # Before any row, so that a refusal leaves none.
    job = jobs.create(session, spec, owner=sweep.owner, key_id=sweep.key_id, sweep_id=sweep.id)
    trial = Trial(job_id=job.id, sweep_id=sweep.id, number=number, settings=point, reached=[])
    trial.stop_at = sweep.rungs[0].share
    session.add(trial)
    return Entrant(trial, job)


def locked(session: Session, sweep: Sweep) -> list[Entrant]:
    """By number. A trial's row changes under its job's lock, so the jobs come first."""
    session.flush()
    fresh = {"populate_existing": True}
    of_sweep = select(Job).where(Job.sweep_id == sweep.id).with_for_update(key_share=True)
    of_sweep = of_sweep.options(defer(Job.data), defer(Job.resolved))  # Large, and seldom read.
    by_id = {job.id: job for job in session.scalars(of_sweep, execution_options=fresh)}
    in_order = select(Trial).where(Trial.sweep_id == sweep.id).order_by(Trial.number)
    rows = session.scalars(in_order, execution_options=fresh)
    return [Entrant(trial, by_id[trial.job_id]) for trial in rows]


def forerunners(session: Session, trial: Trial) -> Forerunners:
    validated = (
        select(Trial, Job)
        .join(Job, Job.id == Trial.job_id)
        .where(Trial.sweep_id == trial.sweep_id, Trial.inspection.is_not(None))
        .order_by(Trial.number)
    )
    earlier, reading = [Entrant(*row) for row in session.execute(validated)], trial.reading
    twin = next((each for each in earlier if each.trial.reading == reading), None)
    return Forerunners(next(iter(earlier), None), twin, twin.trial.inspection if twin else None)


def set_validated(
    lease: Lease, plan: Resolved, inspection: dict[str, Any] | None, source_digest: str | None
) -> None:
    trial = lease.session.get_one(Trial, lease.job.id)
    trial.inspection, trial.source_digest = inspection, source_digest
    trial.planned_steps = max((phase.last_step for phase in plan.phases), default=0)


def set_reached(lease: Lease, event: Reached) -> None:
    trial = lease.session.get_one(Trial, lease.job.id)
    metrics = {name: value for name, value in event.metrics.items() if math.isfinite(value)}
    trial.reached = [*trial.reached, {"share": trial.stop_at, "metrics": metrics}]
    trial.replicates = event.replicates.model_dump(mode="json") if event.replicates else None


def send_on(session: Session, entrant: Entrant, stop_at: float | None) -> None:
    """Have a waiting trial train to this share, or with None export."""
    if entrant.job.state is JobState.PAUSED:
        entrant.trial.stop_at = stop_at
        jobs.resume(session, entrant.job.id)


def close(session: Session, entrant: Entrant, *, succeeded: bool) -> None:
    """Its sweep has ended, so it will never be resumed."""
    trial, job = entrant
    if succeeded and job.state is JobState.PAUSED and trial.is_trained:
        move(session, job, JobState.SUCCEEDED)
    elif not job.state.ended:
        jobs.cancel(session, job.id)
    trial.inspection = None
    if not job.result:
        drop_checkpoints(session, job)


def drop_checkpoints(session: Session, job: Job) -> None:
    for checkpoint in attempts.newest_checkpoints(session, job):
        session.delete(checkpoint)
        orphans.discard(session, checkpoint.key)
