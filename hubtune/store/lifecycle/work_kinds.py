"""How the kinds of leased work differ. The workers' side is `workers/attempt/supervisor.py`."""

from dataclasses import dataclass

from hubtune.store.end_reasons import EndReason
from hubtune.store.sql.tables import Work
from hubtune.views import JobState


@dataclass(frozen=True)
class WorkKind:
    # The job's state before, during and after an attempt that succeeds.
    waiting: JobState
    running: JobState
    done: JobState
    placed: bool
    """It queues for devices or a CPU job's slot, and users see its attempts. Otherwise it takes
    any worker's validation slot."""
    resumable: bool
    """It checkpoints when asked to stop, and goes on from there, in smaller passes if need be."""
    stall: EndReason


WORK_KINDS = {
    Work.VALIDATE: WorkKind(
        waiting=JobState.VALIDATING,
        running=JobState.VALIDATING,
        done=JobState.QUEUED,
        placed=False,
        resumable=False,
        stall=EndReason.JOB_FAULT,  # Its input would hang every other worker too.
    ),
    Work.TRAIN: WorkKind(
        waiting=JobState.QUEUED,
        running=JobState.RUNNING,
        done=JobState.SUCCEEDED,
        placed=True,
        resumable=True,
        stall=EndReason.STALLED,
    ),
}
WORK_IN_STATE = {
    state: work for work, kind in WORK_KINDS.items() for state in (kind.waiting, kind.running)
}
