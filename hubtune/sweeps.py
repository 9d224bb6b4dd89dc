"""A sweep, as a user asks for it and as the API shows it."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from hubtune.comparison import Lead
from hubtune.declaration import Metric
from hubtune.errors import ErrorInfo
from hubtune.reports import Open
from hubtune.spec import JobSpec, Name, Real, Request, Uri, Whole
from hubtune.views import JobState

MOST_TRIALS = 200
DEFAULT_TRIALS = 12

Method = Literal["grid", "random", "tpe"]


class Range(Request):
    """Both ends are included. A setting that takes whole numbers gets whole numbers."""

    min: Real
    max: Real
    log: bool = False
    """Each factor of ten is as likely as the next."""


def _explain(value: object, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(value)
    except ValidationError:
        example = '{"min": 0.001, "max": 0.1, "log": true}'
        raise ValueError(f"expected a list of choices, or a range such as {example}") from None


class SweepSpec(Request):
    """Trials of one job with different settings. Only `job` is required."""

    job: JobSpec
    """What every trial starts from."""
    search: dict[str, Annotated[list[Any] | Range, WrapValidator(_explain)]] | None = None
    """Choices or a range, for `model` or `hyperparameters.NAME`. Left out, the task's own."""
    trials: Whole | None = Field(None, ge=1, le=MOST_TRIALS)
    """Left out, 12, or the whole of a grid. No point of a finite space is tried twice."""
    method: Method | Literal["auto"] = "auto"
    """`auto` is `tpe` with a range, `random` with fewer trials than choices, or else `grid`."""
    halving: bool = True
    """Stop the trials that are behind, a quarter and half of the way through."""
    seed: Whole = Field(0, ge=0, lt=2**31)
    """Decides the settings that are drawn."""
    max_gpu_hours: Real | None = Field(None, gt=0)
    """Once the trials have used this much, only the leader is finished."""
    export: Literal["winner", "finalists"] = "winner"
    name: Name | None = None
    webhook_url: Uri | None = None
    """Gets a signed POST at each change of the sweep's state."""


class Trial(BaseModel):
    number: int
    """From 0."""
    job_id: str
    state: JobState
    """Its job's. It is `paused` while it waits for the others."""
    settings: dict[str, Any]
    """Its value for each searched field."""
    score: float | None = None
    """The last of `scores`."""
    scores: list[float] = []
    """The sweep's metric on the validation data, at each of the `rungs` that it has reached."""
    pruned: bool = False
    steps: int = 0
    """Optimizer steps taken."""
    planned_steps: int = 0
    """Those of a whole training with its settings, unless that stops early."""
    error: ErrorInfo | None = None


class SweepView(BaseModel):
    id: str
    state: JobState
    spec: dict[str, Any]
    owner: str
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None = None
    method: Open[Method]
    search: dict[str, Any] = {}
    """The space as used. The task's own is known once the first trial has validated."""
    planned_trials: int
    rungs: list[float] = []
    """Where trials are compared, as shares of their last phase. The last is 1."""
    metric: Metric | None = None
    """What trials are ranked by."""
    gpu_seconds: float = 0
    trials: list[Trial] = []
    """Those that have been submitted, by number."""
    best_job_id: str | None = None
    """The winner, once it is decided."""
    lead: Lead | None = None
    """The winner's, over the runner-up."""
    warnings: list[str] = []
    error: ErrorInfo | None = None
