"""What a trainer process reads: JSON lines on its standard input.

The first line is its order. Later lines are `Stop`, or `PredictRequest` after a `PredictOrder`.
All paths are local. The process sees only the GPUs that `CUDA_VISIBLE_DEVICES` names.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from hubtune.follow_ups import BatchData, BatchSpec
from hubtune.reports import DataReport, Resolved
from hubtune.spec import ExportName, JobSpec, StrategyName

RoleName = Literal["chief", "worker", "ps"]

JOB_WEIGHTS = "weights.safetensors"
"""The artifact that holds what a job trained."""
TUNED_WEIGHTS = "hubtune.safetensors"
"""The same file in a model's folder. A job on that folder starts from it."""


UNREAD_SETTINGS = frozenset(
    {
        *("epochs", "head_epochs", "batch_size", "accumulation_steps", "learning_rate"),
        *("optimizer", "weight_decay", "ema_decay", "clip_norm", "dropout", "class_weight"),
        *("augment", "precision", "xla", "best_metric", "patience", "checkpoint_every_steps"),
        *("margin", "lora_rank", "flips"),
    }
)
"""The hyperparameters on which no `inspection` depends."""


class Inputs(BaseModel):
    """A job's handles and URIs as local files or folders, with archives unpacked."""

    model: Path
    preprocessor: Path | None = None
    dataset: Path
    validation_dataset: Path | None = None
    test_dataset: Path | None = None


class DataLimits(BaseModel):
    max_classes: int = 100_000
    max_image_pixels: int = 250_000_000
    readable_roots: list[Path] | None = None
    """Where links and paths inside a data set may lead, besides its own folder. None: anywhere."""
    hidden_roots: list[Path] = []
    """Folders inside `readable_roots` that they may not lead to."""


class ValidateOrder(BaseModel):
    """Check the model and the data, and write the prepared examples. Ends with `Validated`."""

    type: Literal["validate"] = "validate"
    spec: JobSpec
    inputs: Inputs
    examples_dir: Path
    limits: DataLimits = DataLimits()
    inspection: dict[str, Any] | None = None
    """From an earlier `Validated`. `examples_dir` is then that job's, and is only read."""
    has_splits: bool = True
    """False for a batch, where a column named `split` may hold anything."""


class Role(BaseModel):
    type: RoleName
    index: int


class Cluster(BaseModel):
    """The `host:port` of every task, as in `TF_CONFIG`, and the tasks that this process runs.

    `multi_worker`: each member is one `worker`, all with equally many devices; worker 0 reports.
    `parameter_server`: each member has one device and is a `worker` and a `ps`; member 0 is also
    the `chief`, which reports.
    """

    tasks: dict[RoleName, list[str]]
    roles: list[Role]
    timeout_seconds: float = 300
    """The longest wait for a peer, at the start or in a step."""


class Origin(BaseModel):
    """For the model card. The handle and the URI hold no credentials."""

    name: str | None = None
    model: str | None = None
    dataset: str | None = None
    data: DataReport | None = None


class Cache(BaseModel):
    """Where the host's trainers keep pixels, tokens and features for each other."""

    folder: Path
    max_bytes: int


class TrainOrder(BaseModel):
    """Train and export. The reporting member ends with `Finished`, `Stopped` or `Failed`.

    Other members emit only `Alive` and `Failed`. They exit with 0 or run until they are ended.
    """

    type: Literal["train"] = "train"
    resolved: Resolved
    model_dir: Path
    preprocessor_dir: Path | None = None
    examples_dir: Path
    work_dir: Path
    """Scratch space; checkpoints and exports are written here too."""
    checkpoint: Path | None = None
    """The file to resume from. Every member gets the same one."""
    strategy: StrategyName = "mirrored"
    device_kind: Literal["gpu", "cpu"] = "cpu"
    devices: int = 1
    """How many this process drives."""
    cluster: Cluster | None = None
    checkpoint_every_seconds: float = 300
    stop_at: float | None = None
    """A share of the last phase's steps, at which to emit `Reached` and stop, without an export."""
    scores_test: bool = True
    """The export is scored on the test set, if there is one."""
    exports: list[ExportName] = []
    exports_apart: bool = False
    """End with `TrainingEnded` in place of the export. Only an exit gives a GPU's memory back."""
    origin: Origin = Origin()
    cache: Cache | None = None


class PublishOrder(BaseModel):
    """The export that a job left apart. It needs no device, and ends as the job would have."""

    type: Literal["publish"] = "publish"
    job: TrainOrder
    trained: Path
    """From `TrainingEnded`."""


class ExportOrder(BaseModel):
    """Make one more format of a job that has ended. Ends with `Exported`."""

    type: Literal["export"] = "export"
    format: ExportName
    job: TrainOrder
    weights: Path
    """The job's `JOB_WEIGHTS`."""
    saved_model_dir: Path


class BatchOrder(BaseModel):
    spec: BatchSpec
    resolved: Resolved
    """Of the job whose model scores the batch."""
    classes: list[str]
    rows_dir: Path


class ReadOrder(BatchOrder):
    """Write a batch's data to `rows_dir`. Ends with `BatchRead`."""

    type: Literal["read"] = "read"
    dataset: Path
    limits: DataLimits = DataLimits()


class ScoreOrder(BatchOrder):
    """Score the rows after those in `parts`. Ends with `BatchScored` or `Stopped`."""

    type: Literal["score"] = "score"
    data: BatchData
    saved_model_dir: Path
    parts: list[Path] = []
    work_dir: Path
    device_kind: Literal["gpu", "cpu"] = "cpu"
    devices: int = 1
    part_every_seconds: float = 30


class PredictOrder(BaseModel):
    """Answer each `PredictRequest` in turn, with `Predicted`, until standard input ends."""

    type: Literal["predict"] = "predict"
    warm_models: int = 3


class PredictRequest(BaseModel):
    type: Literal["predict_request"] = "predict_request"
    id: str
    saved_model_dir: Path
    instances: list[Any]
    """Each is a text, a pair of texts, `{"b64": ...}`, or an object of named inputs."""


class Stop(BaseModel):
    """Checkpoint at the next step, emit `Stopped` and exit. Only the reporting member heeds it."""

    type: Literal["stop"] = "stop"


Order = (
    ValidateOrder | TrainOrder | PublishOrder | ExportOrder | ReadOrder | ScoreOrder | PredictOrder
)
Message = Order | PredictRequest | Stop

_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def parse_message(line: str | bytes) -> Message:
    return _MESSAGE.validate_json(line)
