"""An attempt under a worker's lease: it heeds the heartbeat, and reports to the database."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from hubtune.background import in_background
from hubtune.errors import ErrorCode, ErrorInfo, Unavailable
from hubtune.events import TrainerEvent
from hubtune.orders import Stop
from hubtune.reports import Progress
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import records
from hubtune.store.lifecycle.attempts import Fenced
from hubtune.store.lifecycle.work_kinds import WORK_KINDS
from hubtune.store.sql.sweep_tables import Trial
from hubtune.store.sql.tables import Attempt, Checkpoint, Job, Member

from ..context import WorkerContext
from ..fetch.snapshots import restore_snapshot
from ..process.trainer_process import TrainerProcess
from .outbox import Outbox, Write
from .runner import Runner

Value = TypeVar("Value")


@dataclass(eq=False)
class AttemptEnd(Exception):
    """How an attempt ends. `write` is committed together with the end."""

    reason: EndReason
    error: ErrorInfo | None = None
    write: Write | None = None
    blames_devices: bool = False


@dataclass
class StopFlags:
    """Set by the heartbeat, and heeded by the member's thread."""

    ended: bool = False
    stop_reason: EndReason | None = None


@dataclass
class LeasedRunner(Runner):
    # Rows as they were at the claim.
    job: Job
    attempt: Attempt
    member: Member
    checkpoint: Checkpoint | None
    trial: Trial | None

    worker: WorkerContext
    outbox: Outbox
    flags: StopFlags
    left_devices: bool = False
    """Training is over, and any later trainer sees none."""

    def check(self, *, stoppable: bool = True) -> None:
        if self.flags.ended:
            raise Fenced
        if self.outbox.failure:
            raise self.outbox.failure
        if stoppable and self.flags.stop_reason:
            raise AttemptEnd(self.flags.stop_reason)

    def show(self, progress: Progress) -> None:
        if self.member.rank == 0:
            self.outbox.put_reading(lambda lease: records.set_progress(lease, progress))

    def start_trainer(self, memory_cap: int | None) -> TrainerProcess:
        prefix = f"[member {self.member.rank}] " if self.member.rank else ""
        return TrainerProcess(
            self.settings.trainer_command,
            [] if self.left_devices else self.gpu_uuids,
            lambda line: self.outbox.put(prefix + line),
            memory_cap=memory_cap,
            inherits=[self.worker.trainers_lock],
            forks=self.worker.forks,
        )

    def follow(self, trainer: TrainerProcess) -> Iterator[TrainerEvent | None]:
        resumable = WORK_KINDS[self.attempt.work].resumable
        heard_at = time.monotonic()
        stop_by: float | None = None
        while True:
            self.check(stoppable=not resumable or time.monotonic() > (stop_by or float("inf")))
            if self.flags.stop_reason and stop_by is None:
                stop_by = time.monotonic() + self._ask_to_stop(trainer, self.flags.stop_reason)
            event = trainer.next_event()
            if event:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > self.settings.stall_timeout_seconds:
                raise self._stalled(trainer)
            yield event

    def restore(self, digest: str) -> Path:
        """A snapshot's folder."""
        where = self.settings, self.worker.artifacts
        return self.with_retries(lambda: restore_snapshot(digest, *where, lambda _: self.check()))

    def with_retries(self, transfer: Callable[[], Value], *, stoppable: bool = True) -> Value:
        """Move a file to or from the artifact store."""
        for tried in range(self.settings.storage_tries - 1):
            try:
                return self.watched(transfer, stoppable=stoppable)
            except Unavailable as error:
                if error.code == ErrorCode.TIMED_OUT:  # That transfer may still be writing.
                    raise
                self.outbox.put(f"{error.message} Trying again.")
                until = time.monotonic() + self.settings.retry_backoff_seconds * 2**tried
                while time.monotonic() < until:
                    self.check(stoppable=stoppable)
                    time.sleep(0.1)
        return self.watched(transfer, stoppable=stoppable)

    def watched(self, transfer: Callable[[], Value], *, stoppable: bool) -> Value:
        """Run it on a thread, so that a store that hangs cannot hold the devices."""
        outcome = in_background(transfer, "transfer")
        limit = self.settings.transfer_timeout_seconds
        deadline = time.monotonic() + limit
        while not wait([outcome], timeout=0.1).done:
            self.check(stoppable=stoppable)
            if time.monotonic() > deadline:
                raise Unavailable(
                    ErrorCode.TIMED_OUT,
                    f"A transfer to or from the artifact store took more than {limit:g} s.",
                    hint="Check HUBTUNE_ARTIFACT_URL, or raise HUBTUNE_TRANSFER_TIMEOUT_SECONDS.",
                )
        return outcome.result()

    def _ask_to_stop(self, trainer: TrainerProcess, reason: EndReason) -> float:
        """Returns how long to wait for it."""
        trainer.send(Stop())
        if self.member.rank == 0:
            return self.settings.stop_timeout_seconds
        # Only the reporting member can checkpoint, and its own worker may not be stopping.
        self.outbox.put(partial(records.ask_to_stop, reason=reason))
        return float("inf")  # Ending the attempt from here could cut its upload short.

    def _stalled(self, trainer: TrainerProcess) -> AttemptEnd:
        trainer.dump_stacks()
        error = ErrorInfo(
            code=ErrorCode.TIMED_OUT,
            message=f"The trainer made no progress for {self.settings.stall_timeout_seconds:g} s.",
            hint="The job's log has its stacks. HUBTUNE_STALL_TIMEOUT_SECONDS sets this limit.",
        )
        # Members wait for each other, so the first to be silent need not be the one at fault.
        reason, alone = WORK_KINDS[self.attempt.work].stall, len(self.attempt.members) == 1
        return AttemptEnd(reason, error, blames_devices=alone and reason is EndReason.STALLED)
