"""What a task that labels tokens need not say for itself."""

from abc import abstractmethod
from collections import Counter
from typing import Any, ClassVar

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import DataReport, Resolved
from hubtune.spec import Hyperparameters
from hubtune.tables import names

from ...channel import Channel, Report
from ...data.columns import ColumnFinder
from ...data.examples import Split
from ...data.glance import Glance
from ...data.records import RecordKind
from ...data.road import prepare
from ...exports.export import Export
from ...models.model import Capability, Model
from ...models.probe import ModelFacts
from ...models.text.encoder import CheckpointText
from ...training.batches import divide_up
from ...training.devices import Devices
from ...training.protocols import Learner
from ...weights import Arrays
from ..planning import (
    clamp,
    decay_for,
    for_optimizer,
    given,
    invalid,
    plan_phase,
    resolve_plan,
    text_rate,
    will_tune,
)
from ..task import Inspection, Task
from .codec import Limits
from .export import LabellerExport
from .feed import FOLDER, write_windows
from .learner import Labeller, Labelling
from .network import NEW_WEIGHTS_RATE_FACTOR

WINDOW_TOKENS = 512
FEWEST_TOKENS = 16
BATCH_SIZE = 16
STEPS = 600
STEPS_WHEN_FITTED = 250
HEAD_RATE = 5e-3


class LabellingTask(Task):
    needs = Capability.TEXTS | Capability.TOKEN_VECTORS
    kind: ClassVar[type[RecordKind]]
    labelling: ClassVar[Labelling]

    @abstractmethod
    def describe(self, tally: Counter[str], limits: Limits, data: DataReport) -> Limits:
        """Report what the windows lack. Give the limits, with any that the data decides."""

    def recognises(self, data: Glance) -> bool:
        set_roles = data.order.spec.columns.model_dump(exclude_none=True).keys()
        if not set_roles <= {*self.declaration.roles} or not (found := data.fitting(self.kind)):
            return False
        table, roles = found
        taken = {each.position for each in roles.values()}
        for column in () if set_roles - {"text"} else ColumnFinder(table).every:
            is_label = column.plain_name in names.LABEL and column.position not in taken
            if is_label and column.values and all(isinstance(v, str) for v in column.values):
                raise Refusal(
                    ErrorCode.UNSUPPORTED_TASK,
                    f"{table.file.name} holds {self.kind.wanted}, but also classes in {column}.",
                    param="task",
                    hint=f"Set `task` to {self.name} or text_classification.",
                )
        return True

    def check(self, asked: Hyperparameters, model: ModelFacts) -> None:
        if asked.max_length and asked.max_length < FEWEST_TOKENS:
            raise invalid(
                "max_length",
                f"{self.name} cannot work in {asked.max_length} tokens.",
                f"Set `max_length` to {FEWEST_TOKENS} or more.",
            )

    def inspect(
        self, order: ValidateOrder, model: Model, facts: ModelFacts, report: Report
    ) -> Inspection:
        assert isinstance(model, CheckpointText)
        asked, (codec, network, _) = order.spec.hyperparameters, self.labelling
        columns, data = prepare(kind := self.kind(order, report))
        data.warnings += model.warnings
        width = asked.max_length or min(WINDOW_TOKENS, model.longest)
        limits = Limits(width, asked.max_target_length)
        tally = write_windows(codec(model, limits, data.classes), order.examples_dir, report)
        data.windows = len(Split(order.examples_dir / FOLDER))
        start = network.start(model, order.inputs.model, data.classes, asked.seed)
        settings: dict[str, Any] = {
            "columns": columns,
            "own_head": start.is_fitted,
            "feature_size": model.token_width,
            **self.describe(tally, limits, data)._asdict(),
        }
        return Inspection(
            task=self.name,
            declaration=self.declaration,
            model=facts,
            data=data,
            settings=settings,
            reusable=not kind.names_files and not facts.raised,
        )

    def resolve(self, order: ValidateOrder, inspection: Inspection) -> Resolved:
        asked, settings = order.spec.hyperparameters, inspection.settings
        count, is_fitted = inspection.data.windows or 0, settings["own_head"]
        tunes, steps = will_tune(asked, inspection.model), STEPS_WHEN_FITTED if is_fitted else STEPS
        # A trained head needs few passes, so on little data it gets its steps from smaller batches.
        is_short = is_fitted and count < steps * BATCH_SIZE
        batch_size = asked.batch_size or BATCH_SIZE // (1 + is_short)
        epochs = asked.epochs or clamp(steps / divide_up(count, batch_size), 1, 20)
        usual = (
            text_rate(settings["feature_size"]) if tunes else HEAD_RATE / NEW_WEIGHTS_RATE_FACTOR
        )
        rate = asked.learning_rate or for_optimizer(usual / (1 + is_fitted), asked.optimizer)
        name, decay = "tune" if tunes else "head", decay_for(asked, 0.01)
        return resolve_plan(
            asked,
            inspection,
            [plan_phase(name, 0, count, epochs, batch_size, rate, decay)],  # type: ignore[arg-type]
            # One pass sees nothing twice, so dropout would only slow it.
            dropout=given(asked.dropout, 0.1 * (epochs > 1)),
            # On few examples the score stays at 0 for several epochs.
            patience=asked.patience or 0,
        )

    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner:
        return Labeller(self.labelling, order, devices, channel)

    def export(self, order: TrainOrder, weights: Arrays) -> Export:
        return LabellerExport(self.labelling, order, weights)
