"""Workers, health, and figures for Prometheus."""

from collections import Counter
from collections.abc import Callable

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from sqlalchemy import select
from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, Forbidden
from hubtune.store import fleet, keys, queries, tables
from hubtune.store.database import now
from hubtune.views import ErrorBody, Page, Worker

from ..auth import CurrentCaller
from ..gate import guarded_router
from ..services import Services, Use

router = guarded_router("Operating")
public = APIRouter(tags=["Operating"])


@router.get("/workers")
def list_workers(services: Use) -> Page[Worker]:
    with services.database.read() as session:
        return Page(data=queries.workers(session))


@router.post("/workers/{name}/drain")
def drain_worker(name: str, caller: CurrentCaller, services: Use) -> Worker:
    """It finishes the jobs that it has, and is given no more. For the admin."""
    return _change(services, caller, name, fleet.drain)


@router.post("/workers/{name}/enable")
def enable_worker(name: str, caller: CurrentCaller, services: Use) -> Worker:
    """It is given jobs again, also on devices that were set aside. For the admin."""
    return _change(services, caller, name, fleet.enable)


def _change(
    services: Services,
    caller: keys.Caller,
    name: str,
    action: Callable[[Session, str], tables.Worker],
) -> Worker:
    if caller.role != keys.ADMIN:
        raise Forbidden(
            ErrorCode.FORBIDDEN,
            "Only the admin can drain or enable a worker.",
            hint="`hubtune token` prints the admin key on the server.",
        )
    with services.database.write() as session:
        view = queries.worker_view(action(session, name), now(session))
    services.scheduler.wake()
    return view


@public.get("/healthz", responses={503: {"model": ErrorBody}})
def check_health(services: Use) -> dict[str, str]:
    """200 while the API can reach its database. It needs no key."""
    with services.database.read() as session:
        session.execute(select(1))
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus_metrics(services: Use) -> PlainTextResponse:
    """Read from the database, so every API process gives the same figures."""
    with services.database.read() as session:
        job_counts, workers = queries.job_counts(session), queries.workers(session)
    registry = CollectorRegistry()
    jobs = Gauge("hubtune_jobs", "Jobs by state.", ["state"], registry=registry)
    for state, count in job_counts.items():
        jobs.labels(state).set(count)
    hosts = Gauge("hubtune_workers", "Workers by state.", ["state"], registry=registry)
    worker_counts = Counter(worker.state for worker in workers)
    for name in ("online", "draining", "offline"):
        hosts.labels(name).set(worker_counts[name])
    devices = Gauge(
        "hubtune_devices", "Devices of workers that are up.", ["kind", "state"], registry=registry
    )
    for worker in workers:
        for device in worker.devices if worker.state != "offline" else ():
            devices.labels(device.kind, device.state).inc()
    return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
