"""What training leaves in the database: metrics, logs and checkpoints."""

from typing import Annotated

from fastapi import Query

from hubtune.store import metrics, queries
from hubtune.views import Checkpoint, LogLine, MetricSeries, Page

from ..gate.router import guarded_router
from ..services import Injected
from .parameters import LARGEST_ID, AfterId, AfterNumber, ExistingJob, Limit

router = guarded_router("Progress", "/jobs/{job_id}")

Step = Annotated[int, Query(ge=0, le=metrics.LAST_STEP, description="Inclusive.")]


@router.get("/metrics")
def list_metrics(
    job: ExistingJob,
    services: Injected,
    max_points: Annotated[
        int | None,
        Query(ge=2, le=LARGEST_ID, description="Thin each series, keeping its ends and spikes."),
    ] = None,
    first_step: Step = 0,
    last_step: Step = metrics.LAST_STEP,
) -> Page[MetricSeries]:
    """One series for each split and name, all in one page."""
    with services.database.read() as session:
        return Page(data=metrics.read(session, job, max_points, first_step, last_step))


@router.get("/logs")
def list_logs(
    job: ExistingJob, services: Injected, after: AfterNumber = 0, limit: Limit = 1000
) -> Page[LogLine]:
    with services.database.read() as session:
        return queries.logs(session, job, after=after, limit=limit)


@router.get("/checkpoints")
def list_checkpoints(
    job: ExistingJob, services: Injected, after: AfterId = None, limit: Limit = 100
) -> Page[Checkpoint]:
    with services.database.read() as session:
        return queries.checkpoints(session, job, after=after, limit=limit)
