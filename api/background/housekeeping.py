"""Expiring what is past HUBTUNE_RETENTION_DAYS, and freeing the files that no job names."""

import logging
import threading
from datetime import timedelta

from hubtune.errors import Unavailable
from hubtune.settings import Settings
from hubtune.store.files import orphans, retention, snapshots
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql.database import Database, now

log = logging.getLogger(__name__)


class Housekeeper:
    def __init__(self, database: Database, artifacts: ArtifactStore, settings: Settings) -> None:
        self._database = database
        self._artifacts = artifacts
        self._settings = settings
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="housekeeper", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(timeout=5)

    def _run(self) -> None:
        while not self._stopping.wait(self._settings.sweep_seconds):
            try:
                self._tidy()
            except Unavailable as error:
                log.warning("Old files stay in the artifact store for now: %s", error.message)
            except Exception:
                log.exception("Housekeeping failed")

    def _tidy(self) -> None:
        if days := self._settings.retention_days:
            with self._database.read() as session:
                before = now(session) - timedelta(days=days)
            for job_id in retention.expire_jobs(self._database, before):
                log.info("expired", extra={"job_id": job_id})
            retention.expire_uploads(self._database, self._artifacts, before)
            orphans.sweep(self._database, self._artifacts)
        snapshots.sweep(self._database, self._artifacts)
