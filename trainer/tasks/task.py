"""What a task supplies. Adding one is adding a module or a package, and a line in the registry."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import DataReport, Resolved, Result
from hubtune.spec import TaskName

from ..channel import Channel
from ..exported import ExportedModel
from ..exports.portable import Portable
from ..models.model import Kind, Model
from ..models.probe import ModelFacts
from ..training.devices import Devices
from ..training.protocols import Learner
from ..weights import Arrays

Report = Callable[[str], None]
"""Shows the user what is going on. It may raise to stop the work."""
Tick = Callable[[], None]
"""Call it now and then during long work. It may raise to stop that."""


class Inspection(BaseModel):
    """All that validating reads from the model and the data. It holds for any training settings."""

    model: ModelFacts
    data: DataReport
    settings: dict[str, Any]
    """The fields of `Resolved` that the model and the data decide."""
    reusable: bool = True
    """They depend on nothing but the files that the order names."""


class Export(Protocol):
    """The model with its best weights, in float32 on the CPU."""

    @property
    def portable(self) -> Portable | None:
        """What the formats other than the SavedModel are made from."""

    def save(self, folder: Path) -> None:
        """Write the SavedModel."""

    def score(
        self, saved: ExportedModel, best_step: int, report: Report
    ) -> tuple[Result, list[Path]]:
        """The figures of the reloaded SavedModel, and the task's own files to publish."""


class Task(Protocol):
    @property
    def name(self) -> TaskName: ...

    @property
    def kind(self) -> Kind:
        """What the models that fit it take."""

    @property
    def example_model(self) -> str:
        """A handle that fits it, for refusals."""

    def recognises(self, order: ValidateOrder) -> bool:
        """Whether the data is for it. Of the tasks that fit a model, the first to say so runs."""

    def inspect(
        self, order: ValidateOrder, model: Model, facts: ModelFacts, report: Report
    ) -> Inspection:
        """Write the prepared examples."""

    def resolve(self, order: ValidateOrder, inspection: Inspection) -> Resolved:
        """Choose every automatic setting. It may add to the inspection' warnings."""

    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner: ...

    def export(self, order: TrainOrder, weights: Arrays) -> Export: ...

    def predict(self, model: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]: ...
