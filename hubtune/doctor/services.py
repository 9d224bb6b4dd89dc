"""Checks of the database, the broker, the artifact store and the disk."""

import shutil
from contextlib import closing
from tempfile import TemporaryFile

from hubtune.broker import celery_app
from hubtune.errors import HubtuneError
from hubtune.settings import GIB, Settings
from hubtune.store import schema
from hubtune.store.artifacts import ArtifactStore
from hubtune.store.database import Database

from .finding import Finding

_LITTLE_SPACE = 10 * GIB


def database(settings: Settings) -> Finding:
    if not settings.database_url and not (settings.home / "hubtune.db").exists():
        fix = "`hubtune serve` makes one. On a host of a fleet, set HUBTUNE_DATABASE_URL."
        return Finding("warning", f"There is none in {settings.home} yet.", fix)
    try:
        with closing(Database(settings)) as opened:
            schema.require_current(opened)
            return Finding("ok", f"{opened.engine.dialect.name}, with this version's schema.")
    except HubtuneError as error:
        if cause := getattr(error.__cause__, "orig", None):
            fix = "Check HUBTUNE_DATABASE_URL, and that the server is up and takes this address."
            return Finding("failed", str(cause).splitlines()[0], fix)
        return Finding("failed", error.message, error.hint)


def broker(settings: Settings) -> Finding:
    try:
        with celery_app(settings).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # Each transport has its own.
        fix = "Check that Redis is up, and HUBTUNE_BROKER_URL: redis://:PASSWORD@HOST."
        return Finding("failed", str(error), fix)
    return Finding("ok", "It answers." if settings.broker_url else "Files under HUBTUNE_HOME.")


def artifacts(settings: Settings) -> Finding:
    where = settings.artifact_location
    try:
        ArtifactStore(where).check()
    except (HubtuneError, ImportError, ValueError) as error:
        fix = (
            "Check HUBTUNE_ARTIFACT_URL, and that this user may write and delete there. A bucket "
            "must exist, and needs its credentials and the `s3` or `gcs` extra."
        )
        return Finding("failed", f"{where}: {error.__cause__ or error}", fix)
    return Finding("ok", f"Wrote, read and deleted a file in {where}.")


def disk(settings: Settings) -> Finding:
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=settings.home).close()
    except OSError as error:
        fix = "Give it to this user, or set HUBTUNE_HOME to another folder."
        return Finding("failed", f"Cannot write to {settings.home}: {error.strerror}.", fix)
    free = shutil.disk_usage(settings.home).free
    message = f"{free / GIB:,.1f} GiB are free in {settings.home}."
    if free < _LITTLE_SPACE:
        fix = "Free some, lower HUBTUNE_MAX_CACHE_BYTES, or move HUBTUNE_HOME to a larger disk."
        return Finding("warning", message, fix)
    return Finding("ok", message)
