"""Checkpoints and exports go to the artifact store on a thread, so that events keep flowing."""

from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path

from hubtune.background import in_background
from hubtune.errors import Unavailable
from hubtune.events import Checkpointed
from hubtune.store.files import orphans
from hubtune.store.files.artifacts import StoredFile
from hubtune.store.lifecycle import records
from hubtune.store.lifecycle.attempts import Fenced, Lease
from hubtune.store.lifecycle.jobs import files_prefix
from hubtune.store.sql.tables import new_id

from .leased import LeasedRunner


class Publisher:
    def __init__(self, work: LeasedRunner, for_job: str | None = None) -> None:
        self._work, self._prefix = work, files_prefix(for_job or work.job.id)
        self._waiting: list[Checkpointed] = []
        self._upload: Future[None] | None = None

    def add_checkpoint(self, event: Checkpointed) -> None:
        # The trainer may use the name again.
        path = event.path.rename(event.path.with_name(f"{new_id()}-{event.path.name}"))
        self._waiting.append(event.model_copy(update={"path": path}))
        self._skip_superseded()

    def poll(self) -> None:
        """Start the next upload if none is under way. Raises what the last one failed with."""
        if self._upload and self._upload.done():
            self._upload.result()
            self._upload = None
        if self._waiting and not self._upload:
            upload = partial(self._store_checkpoint, self._waiting.pop(0))
            self._upload = in_background(upload, "publisher")

    def close(self) -> None:
        """Wait until every checkpoint is stored, or one fails. A fenced member stores no more."""
        while self._upload and not self._upload.exception():
            self.poll()

    def publish(self, files: Mapping[str, Path], kind: str = "exports") -> dict[str, StoredFile]:
        work = self._work
        # With the attempt's id in every key, a fenced worker cannot overwrite a later one's files.
        folders = {name: f"{self._prefix}/{work.attempt.id}/{kind}/{new_id()}" for name in files}

        def mark(lease: Lease) -> None:
            for folder in folders.values():
                orphans.mark(lease.session, folder, writer=lease.member.id)

        work.outbox.put(mark)
        work.outbox.flush()
        return {name: self._put(folders[name], name, path) for name, path in files.items()}

    def _skip_superseded(self) -> None:
        """Behind a slow store they would fill this disk, only to be deleted once uploaded."""
        best = [event for event in self._waiting if event.best][-1:]
        for event in self._waiting[: -records.NEWEST_CHECKPOINTS_KEPT]:
            if event not in best:
                self._waiting.remove(event)
                event.path.unlink()

    def _store_checkpoint(self, event: Checkpointed) -> None:
        work = self._work
        stored = self.store("checkpoints", event.path.name.partition("-")[2], event.path)
        event.path.unlink()
        work.outbox.put(partial(records.add_checkpoint, event=event, stored=stored))
        work.outbox.flush()
        with suppress(Unavailable):  # The worker sweeps again later.
            where = work.worker.database, work.worker.artifacts, self._prefix
            work.watched(partial(orphans.sweep, *where), stoppable=False)

    def store(self, kind: str, name: str, path: Path) -> StoredFile:
        return self.publish({name: path}, kind)[name]

    def _put(self, folder: str, name: str, path: Path) -> StoredFile:
        work = self._work

        def put() -> StoredFile:
            stored = work.worker.artifacts.put(f"{folder}/{name}", path)
            if work.flags.ended:  # It gets no row, and its folder may have been swept already.
                work.worker.artifacts.delete(folder)
                raise Fenced
            return stored

        return work.with_retries(put, stoppable=False)
