"""Where training stands, and the checkpoint file that holds it.

A checkpoint is one safetensors file: `weights/…`, `optimizer/…`, `best/…`, `history/…` and, under
`speedup`, `teacher/…` arrays, with `State` as JSON in its header. It holds no frozen weights and
nothing about devices, so it resumes on any number of them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from safetensors import safe_open
from safetensors.numpy import save_file

from hubtune.reports import PhaseName
from hubtune.spec import Precision

from ..first_release import migrated
from ..weights import Arrays
from .protocols import Estimate

Rank = tuple[float, int, float]
"""How good some weights are: by `best_metric`, then by phase, then by loss. Greater is better.

A tie goes to the later phase: the head's score is the luckiest of many epochs, and a margin raises
the loss of tuning.
"""

START_LOSS_SCALE = 2.0**15
STEPS_BEFORE_DOUBLING = 2000

_GROUPS = ("weights", "optimizer", "best", "history", "teacher")


class LossScale(BaseModel):
    """Keeps small float16 gradients from vanishing: halved on overflow, doubled when calm."""

    value: float = START_LOSS_SCALE
    calm_steps: int = 0

    def record(self, used: float, *, overflowed: bool) -> None:
        self.calm_steps = 0 if overflowed else self.calm_steps + 1
        if overflowed:
            self.value = min(self.value, used / 2)
        elif self.calm_steps == STEPS_BEFORE_DOUBLING:
            self.value, self.calm_steps = self.value * 2, 0


class State(BaseModel):
    code: str | None = None
    """The fingerprint of the code that took the measurements below."""
    precision: Precision | None = None
    step: int = 0
    phase: PhaseName = "features"
    metrics: dict[str, float] = {}
    """From the latest validation."""
    best_step: int = 0
    best_metrics: dict[str, float] = {}
    best_rank: Rank | None = None
    best_loss: Estimate | None = None
    peak: Estimate | None = None
    """The top score among the weights that have been the best."""
    metrics_before: dict[str, float] | None = None
    phase_best_rank: Rank | None = None
    stale_epochs: int = 0
    stopped_early: bool = False
    loss_scale: LossScale = LossScale()

    def forget_best(self) -> None:
        self.best_rank = self.best_loss = self.peak = None


@dataclass(frozen=True)
class Checkpoint:
    state: State
    weights: Arrays
    optimizer: Arrays
    best: Arrays
    history: Arrays
    teacher: Arrays

    def save(self, path: Path) -> None:
        arrays = {
            f"{group}/{name}": value
            for group in _GROUPS
            for name, value in getattr(self, group).items()
        }
        save_file(arrays, path, metadata={"state": self.state.model_dump_json()})

    @classmethod
    def load(cls, path: Path, model: Path) -> Self:
        groups: dict[str, Arrays] = {group: {} for group in _GROUPS}
        with safe_open(path, framework="numpy") as file:
            state = State.model_validate_json(file.metadata()["state"])
            for key in file.keys():  # noqa: SIM118  Not a mapping.
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key)
        return cls(state, **{name: migrated(arrays, model) for name, arrays in groups.items()})
