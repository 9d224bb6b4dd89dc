"""Checkpoints and exports go to the artifact store on a thread, so that events keep flowing."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from hubtune.errors import Unavailable
from hubtune.events import Checkpointed
from hubtune.store.files import orphans
from hubtune.store.files.artifacts import StoredFile
from hubtune.store.lifecycle import records
from hubtune.store.lifecycle.attempts import Fenced
from hubtune.store.lifecycle.jobs import files_prefix
from hubtune.store.sql.tables import new_id

from .assignment import Assignment


class Publisher:
    def __init__(self, work: Assignment) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._waiting: list[Checkpointed] = []
        self._closed = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._thread.start()

    def add_checkpoint(self, event: Checkpointed) -> None:
        # The trainer may use the name again.
        path = event.path.rename(event.path.with_name(f"{new_id()}-{event.path.name}"))
        with self._changed:
            self._waiting.append(event.model_copy(update={"path": path}))
            self._skip_superseded()
            self._changed.notify()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Wait until every checkpoint is stored, or one fails. A fenced member stores no more."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def publish(self, files: Mapping[str, Path]) -> dict[str, StoredFile]:
        return {name: self._put("exports", name, path) for name, path in files.items()}

    def _skip_superseded(self) -> None:
        """Behind a slow store they would fill this disk, only to be deleted once uploaded."""
        best = [event for event in self._waiting if event.best][-1:]
        for event in self._waiting[: -records.NEWEST_CHECKPOINTS_KEPT]:
            if event not in best:
                self._waiting.remove(event)
                event.path.unlink()

    def _run(self) -> None:
        try:
            while event := self._next():
                self._store_checkpoint(event)
        except Exception as error:
            self._failure = error

    def _next(self) -> Checkpointed | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            return self._waiting.pop(0) if self._waiting else None

    def _store_checkpoint(self, event: Checkpointed) -> None:
        work = self._work
        stored = self._put("checkpoints", event.path.name.partition("-")[2], event.path)
        event.path.unlink()
        work.outbox.put(partial(records.add_checkpoint, event=event, stored=stored))
        work.outbox.flush()
        with suppress(Unavailable):  # The worker sweeps again later.
            sweep = partial(orphans.sweep, work.database, work.artifacts, files_prefix(work.job.id))
            work.watched(sweep, stoppable=False)

    def _put(self, kind: str, name: str, path: Path) -> StoredFile:
        work = self._work
        # With the attempt's id in every key, a fenced worker cannot overwrite a later one's files.
        folder = f"{files_prefix(work.job.id)}/{work.attempt.id}/{kind}/{new_id()}"
        work.outbox.put(lambda held: orphans.note(held.session, folder, writer=held.member.id))
        work.outbox.flush()

        def put() -> StoredFile:
            stored = work.artifacts.put(f"{folder}/{name}", path)
            if work.signals.ended:  # It gets no row, and its folder may have been swept already.
                work.artifacts.delete(folder)
                raise Fenced
            return stored

        return work.with_retries(put, stoppable=False)
