"""Expiring what is past HUBTUNE_RETENTION_DAYS, and freeing the files that no job names."""

import logging
from datetime import timedelta

from hubtune.background import Loop
from hubtune.settings import Settings
from hubtune.store.files import orphans, retention, snapshots
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql.database import Database, now

log = logging.getLogger(__name__)


class Housekeeper(Loop):
    def __init__(self, database: Database, artifacts: ArtifactStore, settings: Settings) -> None:
        super().__init__("housekeeper", settings.sweep_seconds)
        self._database = database
        self._artifacts = artifacts
        self._settings = settings

    def run_once(self) -> None:
        if days := self._settings.retention_days:
            with self._database.read() as session:
                before = now(session) - timedelta(days=days)
            for job_id in retention.expire_jobs(self._database, before):
                log.info("expired", extra={"job_id": job_id})
            retention.expire_sweeps(self._database, before)
            retention.expire_uploads(self._database, self._artifacts, before)
            orphans.sweep(self._database, self._artifacts)
        snapshots.sweep(self._database, self._artifacts)
