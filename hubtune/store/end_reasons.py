"""Why an attempt ended. The reason alone decides what becomes of the job."""

from enum import Enum, StrEnum, auto


class Outcome(Enum):
    ADVANCE = auto()
    FAIL = auto()
    CANCEL = auto()
    PAUSE = auto()
    REQUEUE = auto()  # Nobody's fault: go again at once.
    RETRY = auto()  # A host's fault: go again after a back-off, a limited number of times.


class EndReason(StrEnum):
    SUCCEEDED = auto()
    JOB_FAULT = auto()
    CANCELLED = auto()
    PAUSED = auto()
    RUNG_REACHED = auto()
    PREEMPTED = auto()
    WORKER_STOPPED = auto()
    OUT_OF_MEMORY = auto()
    CHECKPOINT_DAMAGED = auto()
    NEVER_STARTED = auto()
    WORKER_LOST = auto()
    TRAINER_CRASHED = auto()
    HOST_FAULT = auto()
    STALLED = auto()

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES[self]


_OUTCOMES = {
    EndReason.SUCCEEDED: Outcome.ADVANCE,
    EndReason.JOB_FAULT: Outcome.FAIL,
    EndReason.CANCELLED: Outcome.CANCEL,
    EndReason.PAUSED: Outcome.PAUSE,
    EndReason.RUNG_REACHED: Outcome.PAUSE,
    EndReason.PREEMPTED: Outcome.REQUEUE,
    EndReason.WORKER_STOPPED: Outcome.REQUEUE,
    EndReason.OUT_OF_MEMORY: Outcome.REQUEUE,
    EndReason.CHECKPOINT_DAMAGED: Outcome.RETRY,
    EndReason.NEVER_STARTED: Outcome.RETRY,
    EndReason.WORKER_LOST: Outcome.RETRY,
    EndReason.TRAINER_CRASHED: Outcome.RETRY,
    EndReason.HOST_FAULT: Outcome.RETRY,
    EndReason.STALLED: Outcome.RETRY,
}
