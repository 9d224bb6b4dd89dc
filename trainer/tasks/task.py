"""What a task supplies. Adding one is adding a module, and a line in the registry."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import DataReport, Resolved, Result
from hubtune.spec import TaskName

from ..channel import Channel
from ..exported import ExportedModel
from ..models.encoder import Kind
from ..models.probe import ProbedModel
from ..training.devices import Devices
from ..training.protocols import Learner
from ..weights import Arrays

Report = Callable[[str], None]
"""Shows the user what is going on. It may raise to stop the work."""


class Task(Protocol):
    @property
    def name(self) -> TaskName: ...

    @property
    def kind(self) -> Kind:
        """What the models that fit it take."""

    def validate(
        self, order: ValidateOrder, model: ProbedModel, report: Report
    ) -> tuple[Resolved, DataReport]:
        """Write the prepared examples, and choose every automatic setting."""

    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner: ...

    def export(self, order: TrainOrder, weights: Arrays, folder: Path) -> list[Path]:
        """Write the SavedModel to `folder`, and return any other files to publish."""

    def score_export(
        self, order: TrainOrder, folder: Path, best_step: int, report: Report
    ) -> Result: ...

    def predict(self, model: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]: ...
