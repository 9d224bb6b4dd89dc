"""What a trainer process emits: JSON lines on its standard output.

Its standard error is the job's log. SIGUSR1 makes it write every thread's stack there.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from hubtune.errors import ErrorInfo
from hubtune.follow_ups import BatchData, BatchResult
from hubtune.reports import DataReport, PhaseName, Progress, Quantized, Replicates, Resolved, Result


class Alive(BaseModel):
    """Work has advanced. Every other event says so too."""

    type: Literal["alive"] = "alive"


class Progressed(BaseModel):
    type: Literal["progressed"] = "progressed"
    progress: Progress


class Validated(BaseModel):
    type: Literal["validated"] = "validated"
    resolved: Resolved
    data: DataReport
    inspection: dict[str, Any] | None = None
    """Spares a later job on the same inputs the reading."""
    reusable: bool = True
    """It depends on no other files. If it does, only a sweep's trials may share it."""


class Warned(BaseModel):
    """The job goes on, but could go better."""

    type: Literal["warned"] = "warned"
    code: str
    message: str


class Planned(BaseModel):
    """Replaces `resolved`: when an attempt starts, and when a phase stops early."""

    type: Literal["planned"] = "planned"
    resolved: Resolved


class MetricPoint(BaseModel):
    split: str
    name: str
    step: int
    value: float


class Measured(BaseModel):
    """All the points up to a checkpoint's step come before that checkpoint's event."""

    type: Literal["measured"] = "measured"
    points: list[MetricPoint]


class Checkpointed(BaseModel):
    """One whole file, from which the job can resume. The receiver may move or delete it."""

    type: Literal["checkpointed"] = "checkpointed"
    path: Path
    step: int
    phase: PhaseName
    metrics: dict[str, float]
    best: bool
    """It is the first to hold the best weights so far. Later checkpoints carry them too."""


class Reached(BaseModel):
    """Training is at the order's `stop_at`, and has been checkpointed there. `Stopped` follows."""

    type: Literal["reached"] = "reached"
    share: float
    step: int
    metrics: dict[str, float]
    """Of the current weights, or at a share of 1 of the best."""
    replicates: Replicates | None = None
    """Only at a share of 1."""


class Stopped(BaseModel):
    """The answer to `Stop`, after a checkpoint if there was anything new to keep."""

    type: Literal["stopped"] = "stopped"


class TrainingEnded(BaseModel):
    """What a `PublishOrder` needs."""

    type: Literal["training_ended"] = "training_ended"
    resolved: Resolved
    path: Path


class Finished(BaseModel):
    type: Literal["finished"] = "finished"
    result: Result
    artifacts: dict[str, Path]
    """Files by name, `saved_model.tar.gz` among them."""


class Exported(BaseModel):
    type: Literal["exported"] = "exported"
    artifacts: dict[str, Path]
    int8: Quantized | None = None


class BatchRead(BaseModel):
    type: Literal["batch_read"] = "batch_read"
    data: BatchData


class PartScored(BaseModel):
    """The rows since the last part. The file must stay where it is."""

    type: Literal["part_scored"] = "part_scored"
    path: Path
    rows: int
    """Those of the earlier parts included."""


class BatchScored(BaseModel):
    type: Literal["batch_scored"] = "batch_scored"
    result: BatchResult
    path: Path


class Failed(BaseModel):
    type: Literal["failed"] = "failed"
    error: ErrorInfo
    fault: Literal["job", "host", "memory"]
    """`job` would fail anywhere, `host` may pass next time, and `memory` needs more
    `accumulation_steps`."""


class Predicted(BaseModel):
    type: Literal["predicted"] = "predicted"
    id: str
    predictions: list[dict[str, Any]] = []
    error: ErrorInfo | None = None


LastEvent = (
    Validated | Reached | Stopped | TrainingEnded | Finished | Exported | BatchRead | BatchScored
)
"""Each ends an order that did not fail."""
TrainerEvent = (
    LastEvent
    | Alive
    | Progressed
    | Warned
    | Planned
    | Measured
    | Checkpointed
    | PartScored
    | Failed
    | Predicted
)

_EVENT: TypeAdapter[TrainerEvent] = TypeAdapter(
    Annotated[TrainerEvent, Field(discriminator="type")]
)


def parse_event(line: str | bytes) -> TrainerEvent:
    return _EVENT.validate_json(line)
