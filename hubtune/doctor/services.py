"""Checks of the database, the broker, the artifact store and the disk."""

import shutil
from contextlib import closing
from tempfile import TemporaryFile

from hubtune.broker import celery_app
from hubtune.doctor.check import Check
from hubtune.errors import HubtuneError
from hubtune.settings import GIB, Settings
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql import schema
from hubtune.store.sql.database import Database

_LITTLE_SPACE = 10 * GIB


def database(settings: Settings) -> Check:
    if not settings.database_url and not (settings.home / "hubtune.db").exists():
        fix = "`hubtune serve` makes one. On a host of a fleet, set HUBTUNE_DATABASE_URL."
        return Check("warning", f"There is none in {settings.home} yet.", fix)
    try:
        with closing(Database(settings)) as opened:
            schema.require_current(opened)
            return Check("ok", f"{opened.engine.dialect.name}, with this version's schema.")
    except HubtuneError as error:
        if cause := getattr(error.__cause__, "orig", None):
            fix = "Check HUBTUNE_DATABASE_URL, and that the server is up and takes this address."
            return Check("failed", str(cause).splitlines()[0], fix)
        return Check("failed", error.message, error.hint)


def broker(settings: Settings) -> Check:
    try:
        with celery_app(settings).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # Each transport has its own.
        fix = "Check that Redis is up, and HUBTUNE_BROKER_URL: redis://:PASSWORD@HOST."
        return Check("failed", str(error), fix)
    return Check("ok", "It answers." if settings.broker_url else "Files under HUBTUNE_HOME.")


def artifacts(settings: Settings) -> Check:
    where = settings.artifact_location
    try:
        ArtifactStore(where).check()
    except (HubtuneError, ImportError, ValueError) as error:
        fix = (
            "Check HUBTUNE_ARTIFACT_URL, and that this user may write and delete there. A bucket "
            "must exist, and needs its credentials and the `s3` or `gcs` extra."
        )
        return Check("failed", f"{where}: {error.__cause__ or error}", fix)
    return Check("ok", f"Wrote, read and deleted a file in {where}.")


def disk(settings: Settings) -> Check:
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=settings.home).close()
    except OSError as error:
        fix = "Give it to this user, or set HUBTUNE_HOME to another folder."
        return Check("failed", f"Cannot write to {settings.home}: {error.strerror}.", fix)
    free = shutil.disk_usage(settings.home).free
    message = f"{free / GIB:,.1f} GiB are free in {settings.home}."
    if free < _LITTLE_SPACE:
        fix = "Free some, lower HUBTUNE_MAX_CACHE_BYTES, or move HUBTUNE_HOME to a larger disk."
        return Check("warning", message, fix)
    return Check("ok", message)
