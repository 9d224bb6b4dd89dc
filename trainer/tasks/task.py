"""What a task supplies. Adding one is adding a module or a package, and a line in the registry."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from pydantic import BaseModel

from hubtune.architecture import LatencyTable
from hubtune.declaration import Declaration
from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import DataReport, Phase, Resolved
from hubtune.spec import Hyperparameters, JobSpec

from ..channel import Channel, Report
from ..data.glance import Glance
from ..exported import ExportedModel
from ..exports.export import Export
from ..marking import Marking
from ..models.model import Capability, Model
from ..models.probe import ModelFacts
from ..training.devices import Devices
from ..training.protocols import Learner, RowObjective
from ..weights import Arrays


class Inspection(BaseModel):
    """All that validating reads from the model and the data. It holds for any training settings."""

    task: str
    declaration: Declaration
    """The task's, with the inputs that this data has."""
    model: ModelFacts
    data: DataReport
    settings: dict[str, Any]
    """The fields of `Resolved` that the model and the data decide."""
    latency: LatencyTable | None = None
    """Kept here so that jobs which share a validation also search alike."""
    reusable: bool = True
    """It depends on nothing but the files that the order names."""


class EncoderLearner(Learner, Protocol):
    """That of a task which declares `speedup`. Its export needs `serve`."""

    @property
    def model(self) -> Model: ...

    def objective(self, phase: Phase, *, fresh: bool) -> RowObjective:
        """Traced anew, as the model may have been cut since the last."""


class Task(ABC):
    name: str
    declaration: Declaration
    needs: Capability
    """Of the model."""
    example_model: str
    """A handle that has those, for refusals."""
    may_use_lanes = False
    """All its heavy work is in `Step` or `Inference`, and examples in a batch cost alike."""

    def label_fields(self, spec: JobSpec) -> Sequence[str]:
        """Those that it reads, of the job's fields which say how labels are written."""
        return ()

    def declarations(self, spec: JobSpec) -> list[Declaration]:
        """Those that the data may turn out to need."""
        return [self.declaration]

    def recognises(self, data: Glance) -> bool:
        """Whether the data's own shape asks for this task."""
        return False

    def check(self, asked: Hyperparameters, model: ModelFacts) -> None:  # noqa: B027
        """Refuse settings that cannot work together. Undeclared ones are refused already."""

    @abstractmethod
    def inspect(
        self, order: ValidateOrder, model: Model, facts: ModelFacts, report: Report
    ) -> Inspection:
        """Write the prepared examples."""

    @abstractmethod
    def resolve(self, order: ValidateOrder, inspection: Inspection) -> Resolved:
        """Choose every automatic setting. It may add to the data's warnings."""

    @abstractmethod
    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner: ...

    @abstractmethod
    def export(self, order: TrainOrder, weights: Arrays) -> Export: ...

    @abstractmethod
    def marking(self, resolved: Resolved, classes: Sequence[str]) -> Marking: ...

    @abstractmethod
    def predict(self, model: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]: ...
