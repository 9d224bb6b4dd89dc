"""Whether this process can serve every route. The broker is left out: work moves without it."""

import logging
import threading
from concurrent.futures import Future

from hubtune.background import in_background
from hubtune.errors import ErrorCode, HubtuneError, Unavailable
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql import schema
from hubtune.store.sql.database import Database

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3


class Readiness:
    def __init__(self, database: Database, artifacts: ArtifactStore) -> None:
        self._database = database
        self._artifacts = artifacts
        self._lock = threading.Lock()
        self._fault: Future[str | None] | None = None

    def require(self) -> None:
        with self._lock:  # One check at a time: against a store that hangs, they would pile up.
            if self._fault is None or self._fault.done():
                self._fault = in_background(self._check, "readiness")
            checking = self._fault
        try:
            fault = checking.result(_PATIENCE_SECONDS)
        except TimeoutError:
            fault = ErrorCode.TIMED_OUT
        if fault:  # Anyone may ask, so the details go to the log alone.
            raise Unavailable(
                fault, "The API is not ready.", hint="Run `hubtune doctor` on its host."
            )

    def _check(self) -> str | None:
        try:
            schema.require_current(self._database)
            self._artifacts.check()
        except HubtuneError as error:
            log.warning("Not ready: %s", error)
            return error.code
        except Exception:
            log.exception("Not ready")
            return ErrorCode.INTERNAL_ERROR
        return None
