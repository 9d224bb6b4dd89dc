"""Checkpoints and exports go to the artifact store on a thread, so that events keep flowing."""

import logging
import queue
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from hubtune.errors import Unavailable
from hubtune.events import Checkpointed
from hubtune.store import records
from hubtune.store.artifacts import StoredFile
from hubtune.store.jobs import files_prefix
from hubtune.store.tables import new_id

from .assignment import Assignment

log = logging.getLogger(__name__)


class Uploads:
    def __init__(self, work: Assignment) -> None:
        self._work = work
        # With the attempt's id in every key, a fenced worker cannot overwrite a later one's files.
        self._prefix = f"{files_prefix(work.job.id)}/{work.attempt.id}"
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def add_checkpoint(self, event: Checkpointed) -> None:
        # The trainer may use the name again.
        path = event.path.rename(event.path.with_name(f"{new_id()}-{event.path.name}"))
        self._submit(partial(self._store_checkpoint, event, path))

    def publish(self, files: Mapping[str, Path]) -> dict[str, StoredFile]:
        stored: dict[str, StoredFile] = {}
        self._submit(lambda: stored.update({n: self._put(n, path) for n, path in files.items()}))
        self.wait()
        return stored

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def wait(self) -> None:
        """Until all is stored. A cancelled job does not wait for its uploads."""
        thread, self._thread = self._thread, None
        if thread:
            self._tasks.put(None)
            while thread.is_alive():
                self._work.check(stoppable=False)
                thread.join(timeout=0.1)
        self.check()

    def _submit(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="uploads", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        try:
            while task := self._tasks.get():
                self._work.check(stoppable=False)
                task()
        except Exception as error:
            self._failure = error

    def _put(self, name: str, path: Path) -> StoredFile:
        key = f"{self._prefix}/{name}"
        return self._work.with_retries(lambda: self._work.artifacts.put(key, path))

    def _store_checkpoint(self, event: Checkpointed, path: Path) -> None:
        stored = self._put(f"checkpoints/{path.name}", path)
        path.unlink()
        superseded: set[str] = set()
        self._work.outbox.put(
            lambda held: superseded.update(records.add_checkpoint(held, event, stored))
        )
        self._work.outbox.flush()
        for key in superseded:
            try:
                self._work.artifacts.delete(key)
            except Unavailable as error:
                log.warning("An old checkpoint stays in the artifact store: %s", error)
