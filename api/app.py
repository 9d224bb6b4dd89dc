"""Puts the API together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from hubtune.settings import Settings
from hubtune.store import keys, schema
from hubtune.store.artifacts import ArtifactStore
from hubtune.store.database import Database

from .auth import admin_token
from .headers import SecurityHeaders
from .problems import handle_errors
from .routes import artifacts, dashboard, datasets, events, fleet, jobs, predict, records, webhooks
from .scheduler import Scheduler
from .services import Services

DESCRIPTION = """
Name a model, a data set and a GPU count in `POST /jobs`, and get back a fine-tuned model.

Send `Authorization: Bearer KEY`; `hubtune token` prints the admin key on the server.
Lists are paged by `limit` and `after`. Every error has a `code`, a `message`, and where they
apply the `param` at fault and a `hint`.
"""


def create_app(settings: Settings) -> FastAPI:
    database = Database(settings)
    try:
        schema.require_current(database)
        with database.write() as session:
            keys.set_admin_key(session, admin_token(settings))
    finally:
        database.close()  # It connects again on first use.
    scheduler = Scheduler(database, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        scheduler.start()
        try:
            yield
        finally:
            scheduler.stop()
            database.close()

    app = FastAPI(
        title="hubtune",
        version=version("hubtune"),
        description=DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own page loads Swagger UI from another host.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = Services(
        settings, database, ArtifactStore(settings.artifact_location), scheduler
    )
    for routes in (jobs, events, records, artifacts, predict, datasets, fleet, dashboard):
        app.include_router(routes.router)
    app.include_router(webhooks.router)
    app.include_router(fleet.public)
    app.include_router(dashboard.public)
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount("/static", StaticFiles(directory=dashboard.STATIC))
    app.add_middleware(SecurityHeaders)
    handle_errors(app)
    return app
