"""Health, readiness, and figures for Prometheus."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy import select

from hubtune.views import ErrorBody

from ..gate.router import guarded_router
from ..prometheus import exposition
from ..services import Injected

router = guarded_router("Operating")
public = APIRouter(tags=["Operating"])


@public.get("/healthz", responses={422: {"model": ErrorBody}, 503: {"model": ErrorBody}})
def check_health(
    services: Injected,
    ready: Annotated[bool, Query(description="Also check the schema and artifact store.")] = False,
) -> dict[str, str]:
    """200 while the API can reach its database. It needs no key."""
    with services.database.read() as session:
        session.execute(select(1))
    if ready:
        services.readiness.require()
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus_metrics(services: Injected) -> PlainTextResponse:
    """Read from the database, so every API process gives the same figures."""
    with services.database.read() as session:
        return PlainTextResponse(exposition(session), media_type=CONTENT_TYPE_LATEST)
