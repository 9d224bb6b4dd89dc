"""GPU time by owner. It outlives the jobs that used it."""

from collections import defaultdict

from sqlalchemy import func, select, union_all
from sqlalchemy.orm import Session

from hubtune.store.sql.database import upsert
from hubtune.store.sql.tables import Job, PastUsage
from hubtune.views import Usage


def carry_over(session: Session, job: Job) -> None:
    """For a job that is being deleted."""
    total = {"gpu_seconds": PastUsage.gpu_seconds + job.gpu_seconds}
    session.execute(
        upsert(session, PastUsage)
        .values(owner=job.owner, gpu_seconds=job.gpu_seconds)
        .on_conflict_do_update(index_elements=["owner"], set_=total)
    )


def by_owner(session: Session) -> list[Usage]:
    # One statement, or a job that is deleted meanwhile would count twice.
    parts = union_all(
        select(Job.owner, func.sum(Job.gpu_seconds)).group_by(Job.owner),
        select(PastUsage.owner, PastUsage.gpu_seconds),
    )
    totals: defaultdict[str, float] = defaultdict(float)
    for owner, seconds in session.execute(parts):
        totals[owner] += seconds
    return [Usage(owner=owner, gpu_seconds=totals[owner]) for owner in sorted(totals)]
