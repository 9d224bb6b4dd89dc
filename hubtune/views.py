"""The bodies of the API's replies. Unknown fields are ignored, so an older SDK reads them."""

from datetime import datetime
from enum import StrEnum, auto
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from hubtune.declaration import Declaration
from hubtune.errors import ErrorInfo
from hubtune.reports import DataReport, Progress, Resolved, Result

Item = TypeVar("Item")

SAVED_MODEL = "saved_model.tar.gz"
"""The artifact that every trained job has."""
BESIDE_ONNX = ("tokenizer.json", "onnx_model.json", "onnx_model.py", "onnx_tables.py")
"""A job has those that its task needs."""
EXPORT_FILES: dict[str, tuple[str, ...]] = {
    "saved_model": (SAVED_MODEL,),
    "keras": ("model.keras",),
    "tflite": ("model.tflite",),
    "onnx": ("model.onnx", *BESIDE_ONNX),
    "onnx_int8": ("model.int8.onnx", *BESIDE_ONNX),
    "transformers": ("transformers.tar.gz",),
}
"""Each format's own artifact, and then those that go with it."""
WRITERS_INPUTS = ("prompt", "messages")


def writes_text(declared: Declaration) -> bool:
    """Such a job takes sampling settings, and can be chatted with."""
    return declared.inputs[0].type in WRITERS_INPUTS and declared.answer[0].type == "text"


class Page(BaseModel, Generic[Item]):
    """Pass the last item's `id` as `after` to get the next page."""

    data: list[Item]
    has_more: bool = False


class JobState(StrEnum):
    VALIDATING = auto()
    QUEUED = auto()
    RUNNING = auto()
    PAUSED = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()

    @property
    def ended(self) -> bool:
        return self in (JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED)


LIVE_STATES = [state for state in JobState if not state.ended]


class Attempt(BaseModel):
    """One try at training."""

    id: str
    hosts: list[str]
    devices: list[str]
    """Such as `host-a/gpu:0` or `host-a/cpu:1`."""
    stop_reason: str | None = None
    """Why it has been asked to write a checkpoint and stop, such as `paused` or `preempted`."""
    end_reason: str | None = None
    error: ErrorInfo | None = None
    started_at: datetime | None = None
    freed_at: datetime | None = None
    """When it gave up its devices, to export without them."""
    ended_at: datetime | None = None


class Waiting(BaseModel):
    """Why a job has not started."""

    place: int | None = None
    """From 1, among queued jobs. None while the job validates."""
    reason: str


class Best(BaseModel):
    """The value of `resolved.best_metric` for the weights of one step."""

    name: str
    value: float
    step: int
    split: str = "validation"
    weights: str = "top_scoring"
    """`top_scoring` so far, or `exported` once the job has a `result`. A job may export later
    weights than those that scored highest."""


class JobView(BaseModel):
    id: str
    state: JobState
    spec: dict[str, Any]
    owner: str
    sweep_id: str | None = None
    """Of the sweep whose trial it is."""
    gpu_seconds: float = 0
    created_at: datetime
    updated_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    resolved: Resolved | None = None
    progress: Progress | None = None
    waiting: Waiting | None = None
    attempts: list[Attempt] = []
    data: DataReport | None = None
    warnings: dict[str, str] = {}
    """Why the latest attempt is slower than it could be, and the fix, by code."""
    best: Best | None = None
    result: Result | None = None
    error: ErrorInfo | None = None
    last_event_id: int = 0
    """Follow the event stream `after` it to get all that has happened since this view."""
    log_count: int = 0


class JobEvent(BaseModel):
    """`id` counts from 1 within the job, with no gap. Of very many, the oldest are gone.

    `data` depends on `type`:

    - `state`: `state`, and `error` or `reason` where there is one
    - `progress`: as the job's `progress`
    - `metrics`: `points`, each with `split`, `name`, `step` and `value`
    - `checkpoint`: as in the list of checkpoints
    - `warning`: `code` and `message`, as in the job's `warnings`
    - `rewind`: `step`; the job resumes from it, and later metric points are dropped
    """

    id: int
    type: str
    created_at: datetime
    data: dict[str, Any]


class MetricSeries(BaseModel):
    split: str
    name: str
    steps: list[int]
    values: list[float]


class LogLine(BaseModel):
    id: int
    """Counts from 1 within the job. Of a very long log, the oldest lines are gone."""
    created_at: datetime
    attempt_id: str | None = None
    message: str


class Checkpoint(BaseModel):
    id: str
    step: int
    phase: str
    metrics: dict[str, float]
    """On the validation data."""
    metrics_step: int | None = None
    """The step whose weights scored `metrics`, if the validation curve has that point. It is
    earlier than `step` between validations, and where a phase ends by going back to its best."""
    best: bool
    """It is the first to include the weights that the job would export."""
    size: int
    sha256: str
    created_at: datetime


class Artifact(BaseModel):
    name: str
    size: int
    sha256: str


class DeliveryState(StrEnum):
    PENDING = auto()
    DELIVERED = auto()
    FAILED = auto()


class WebhookDelivery(BaseModel):
    id: int
    """That of the `state` event which it tells of."""
    type: str
    state: DeliveryState
    tries: int
    status: int | None = None
    """The HTTP status of the last answer."""
    error: str | None = None
    """Why the last try failed."""
    created_at: datetime
    last_tried_at: datetime | None = None
    next_try_at: datetime | None = None
    """The earliest. It also waits for the job's pending deliveries before it."""


class WebhookSecret(BaseModel):
    secret: str


class Upload(BaseModel):
    uri: str
    """`upload://SHA256/FILE_NAME`, kept in the artifact store as `uploads/SHA256/FILE_NAME`."""
    size: int
    sha256: str


class OwnedUpload(Upload):
    id: str
    owner: str
    used_at: datetime
    """When its owner last sent it, or asked whether it was there."""


class Role(StrEnum):
    VIEWER = auto()
    MEMBER = auto()
    ADMIN = auto()


class Key(BaseModel):
    id: str
    name: str
    role: Role
    max_gpus: int | None = None
    max_priority: int | None = None
    created_at: datetime
    revoked_at: datetime | None = None


class NewKey(Key):
    secret: str


class Usage(BaseModel):
    owner: str
    gpu_seconds: float


class Device(BaseModel):
    name: str
    """`gpu:0` or `cpu:0`."""
    kind: str
    uuid: str | None = None
    model: str | None = None
    memory_total: int | None = None
    memory_used: int | None = None
    utilization: float | None = None
    """From 0 to 1."""
    state: str
    """`free`, `assigned`, `foreign` (another program is using it) or `set_aside`."""
    job_id: str | None = None
    batch_id: str | None = None
    """If it is scoring this batch, on the model of `job_id`."""


class Worker(BaseModel):
    name: str
    state: str
    """`online`, `draining` or `offline`."""
    drained: bool = False
    """An operator has taken it out. This holds while it is offline, and when it starts again."""
    address: str | None = None
    last_seen_at: datetime
    devices: list[Device]
    cpu_job_ids: list[str] = []
    """The jobs that it works on with none of its devices, as when it validates or exports."""


class Predictions(BaseModel):
    predictions: list[dict[str, Any]]
    """One for each instance, in order. `resolved.declaration.answer` names its keys."""


class SignInLink(BaseModel):
    url: str
    expires_at: datetime


class ErrorBody(BaseModel):
    error: ErrorInfo
