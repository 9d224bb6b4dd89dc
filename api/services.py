"""What routes work with."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from hubtune.settings import Settings
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql.database import Database

from .background.event_watch import EventWatch
from .background.scheduler import Scheduler
from .gate.limits import QueueLength, RequestRate
from .readiness import Readiness


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    artifacts: ArtifactStore
    scheduler: Scheduler
    events: EventWatch
    request_rate: RequestRate
    queue_length: QueueLength
    readiness: Readiness


async def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Injected = Annotated[Services, Depends(services_of)]
