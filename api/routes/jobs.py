"""Submitting, listing, stopping and deleting jobs."""

import logging
from collections.abc import Callable
from typing import Annotated

from fastapi import Body, Header, Query, Response
from fastapi.openapi.models import Example
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from hubtune.errors import Unavailable
from hubtune.guards.hosts import HostPolicy
from hubtune.spec import JobSpec, Whole
from hubtune.store import jobs, queries
from hubtune.store.listing import JobFilter
from hubtune.store.tables import Job
from hubtune.views import JobState, JobView, Page

from ..auth import CurrentCaller
from ..gate import guarded_router
from ..services import Services, Use
from ..webhook_request import check_url
from .parameters import AfterId, Limit

log = logging.getLogger(__name__)
router = guarded_router("Jobs", "/jobs")

_EXAMPLES = {
    "images": Example(
        summary="Class folders of photos, on two GPUs",
        value={"model": "hf://timm/resnet18.a1_in1k", "dataset": "/data/flowers", "gpus": 2},
    ),
    "texts": Example(
        summary="A table of texts, training the head alone",
        value={
            "model": "hf://sentence-transformers/all-MiniLM-L6-v2",
            "dataset": "/data/tickets.csv",
            "columns": {"text": "body", "label": "queue"},
            "hyperparameters": {"fine_tune": False},
        },
    ),
    "check": Example(
        summary="Only check a TF Hub model and an archive",
        value={
            "model": "https://tfhub.dev/google/imagenet/mobilenet_v2_100_224/feature_vector/5",
            "dataset": "https://example.com/flowers.zip",
            "validate_only": True,
        },
    ),
}
Spec = Annotated[JobSpec, Body(openapi_examples=_EXAMPLES)]


class Resumption(BaseModel):
    model_config = ConfigDict(extra="forbid")

    gpus: Whole | None = Field(None, ge=0, le=1024, description="Default: as before.")


@router.post("", status_code=201)
def create_job(
    spec: Spec,
    caller: CurrentCaller,
    services: Use,
    response: Response,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            min_length=1,
            max_length=255,
            description="Sending the same key and spec again returns the first job.",
        ),
    ] = None,
) -> JobView:
    """The job checks its model and data first, and only then waits for devices."""
    _check_webhook(spec, services)
    job = _change(
        services,
        lambda session: jobs.create(
            session, spec, owner=caller.name, idempotency_key=idempotency_key
        ),
    )
    response.headers["Location"] = f"/jobs/{job.id}"
    return job


@router.post("/check", status_code=204)
def check_spec(spec: Spec, services: Use) -> None:
    """Refuse what `POST /jobs` would, and make no job. `validate_only` checks the data."""
    _check_webhook(spec, services)
    with services.database.read() as session:
        jobs.check_source_job(session, spec)


@router.get("")
def list_jobs(
    services: Use,
    state: Annotated[list[JobState] | None, Query(description="Any of these.")] = None,
    tag: Annotated[list[str] | None, Query(max_length=50, description="All of these.")] = None,
    owner: str | None = None,
    validate_only: Annotated[bool | None, Query(description="Only checks, or none.")] = None,
    id_prefix: Annotated[str | None, Query(max_length=200)] = None,
    search: Annotated[
        str | None,
        Query(max_length=200, description="Part of the name, model or data set; or an id's start."),
    ] = None,
    limit: Limit = 100,
    after: AfterId = None,
) -> Page[JobView]:
    """Newest first."""
    wanted = JobFilter(state or (), tag or (), owner, validate_only, id_prefix, search)
    with services.database.read() as session:
        return queries.jobs(session, wanted, limit=limit, after=after)


@router.get("/{job_id}")
def get_job(job_id: str, services: Use) -> JobView:
    with services.database.read() as session:
        return queries.job(session, job_id)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, services: Use) -> None:
    """Remove a job that has ended, with its records, checkpoints and artifacts."""
    with services.database.write() as session:
        prefix = jobs.delete(session, job_id)
    try:
        services.artifacts.delete(prefix)
    except Unavailable as error:
        log.warning("Job %s is deleted, but its files remain: %s", job_id, error.message)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, services: Use) -> JobView:
    return _change(services, lambda session: jobs.cancel(session, job_id))


@router.post("/{job_id}/pause")
def pause_job(job_id: str, services: Use) -> JobView:
    """A job that is training stays `running` until it has written a checkpoint."""
    return _change(services, lambda session: jobs.pause(session, job_id))


@router.post("/{job_id}/resume")
def resume_job(job_id: str, services: Use, resumption: Resumption | None = None) -> JobView:
    """Carry on with a paused or failed job, from its newest checkpoint."""
    gpus = resumption.gpus if resumption else None
    return _change(services, lambda session: jobs.resume(session, job_id, gpus))


def _check_webhook(spec: JobSpec, services: Services) -> None:
    if spec.webhook_url:
        check_url(spec.webhook_url, HostPolicy(services.settings.allow_hosts))


def _change(services: Services, action: Callable[[Session], Job]) -> JobView:
    with services.database.write() as session:
        view = queries.job(session, action(session).id)
    services.scheduler.wake()
    return view
