"""What a worker has claimed, and the means that validating and training share to carry it out."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hubtune.errors import ErrorCode, ErrorInfo, Unavailable
from hubtune.events import Failed, Progressed, TrainerEvent
from hubtune.orders import Stop
from hubtune.reports import Progress
from hubtune.settings import Settings
from hubtune.store import records
from hubtune.store.artifacts import ArtifactStore
from hubtune.store.attempts import Fenced
from hubtune.store.end_reasons import EndReason
from hubtune.store.tables import Attempt, Checkpoint, Job, Member

from .outbox import Outbox, Write
from .trainer_process import TrainerProcess

Value = TypeVar("Value")

_FAULTS = {
    "job": EndReason.JOB_FAULT,
    "host": EndReason.HOST_FAULT,
    "memory": EndReason.OUT_OF_MEMORY,
}


class Ending(Exception):
    """How an attempt ends. `write` is committed together with the end."""

    def __init__(
        self, reason: EndReason, error: ErrorInfo | None = None, write: Write | None = None
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.error = error
        self.write = write


@dataclass
class Signals:
    """Set by the heartbeat, and heeded by the member's thread."""

    ended: bool = False
    stop_reason: EndReason | None = None


@dataclass
class Assignment:
    # Rows as they were at the claim.
    job: Job
    attempt: Attempt
    member: Member
    checkpoint: Checkpoint | None

    settings: Settings
    artifacts: ArtifactStore
    outbox: Outbox
    signals: Signals
    folder: Path
    gpu_uuids: list[str]

    def check(self, *, stoppable: bool = True) -> None:
        """Raise if the work must not go on."""
        if self.signals.ended:
            raise Fenced
        if self.outbox.failure:
            raise self.outbox.failure
        if stoppable and self.signals.stop_reason:
            raise Ending(self.signals.stop_reason)

    def reporter(self, phase: str) -> Callable[[str], None]:
        def report(detail: str) -> None:
            self.check()
            self._progress(Progress(phase=phase, detail=detail))

        return report

    def start_trainer(self) -> TrainerProcess:
        self.check()
        prefix = f"[member {self.member.rank}] " if self.member.rank else ""
        return TrainerProcess(
            self.settings.trainer_command,
            self.gpu_uuids,
            lambda line: self.outbox.put(prefix + line),
        )

    def follow(
        self, trainer: TrainerProcess, *, checkpoints: bool = False
    ) -> Iterator[TrainerEvent | None]:
        """The trainer's events, and None now and then. It ends only by raising."""
        heard_at = time.monotonic()
        stop_by: float | None = None
        while True:
            self.check(stoppable=not checkpoints or time.monotonic() > (stop_by or float("inf")))
            if self.signals.stop_reason and stop_by is None:
                stop_by = time.monotonic() + self.settings.stop_timeout_seconds
                trainer.send(Stop())
            event = trainer.next_event()
            if event:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > self.settings.stall_timeout_seconds:
                raise self._stalled(trainer)
            if isinstance(event, Failed):
                raise Ending(_FAULTS[event.fault], event.error)
            if isinstance(event, Progressed):
                self._progress(event.progress)
            yield event

    def with_retries(self, transfer: Callable[[], Value]) -> Value:
        for tried in range(self.settings.storage_tries - 1):
            try:
                return transfer()
            except Unavailable as error:
                self.outbox.put(f"{error.message} Trying again.")
                until = time.monotonic() + self.settings.retry_backoff_seconds * 2**tried
                while time.monotonic() < until:
                    self.check(stoppable=False)
                    time.sleep(0.1)
        return transfer()

    def _progress(self, progress: Progress) -> None:
        if self.member.rank == 0:
            self.outbox.put(lambda held: records.set_progress(held, progress))

    def _stalled(self, trainer: TrainerProcess) -> Ending:
        trainer.dump_stacks()
        time.sleep(1)
        error = ErrorInfo(
            code=ErrorCode.TIMED_OUT,
            message=f"The trainer made no progress for {self.settings.stall_timeout_seconds:g} s.",
            hint="The job's log has its stacks. HUBTUNE_STALL_TIMEOUT_SECONDS sets this limit.",
        )
        return Ending(EndReason.STALLED, error)
