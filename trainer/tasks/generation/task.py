"""Text to text: a language model learns to write each row's target from its source."""

import math
from collections.abc import Sequence
from typing import Any

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import Resolved
from hubtune.spec import Hyperparameters

from ...channel import Channel, Report
from ...data.examples import Split
from ...data.targets.prepare import prepare_targets
from ...exported import ExportedModel
from ...exports.export import Export
from ...models.language import lora
from ...models.language.model import LanguageModel
from ...models.model import Capability, Model
from ...models.probe import ModelFacts
from ...training.batches import divide_up
from ...training.devices import Devices
from ...training.protocols import Learner
from ...weights import Arrays
from ..instances import parse_each, text_instance
from ..planning import (
    clamp,
    decay_for,
    for_optimizer,
    invalid,
    plan_phase,
    resolve_plan,
)
from ..task import Inspection, Task
from .declaration import DECLARATION
from .export import GeneratorExport, write_texts
from .learner import Generator
from .limits import choose_limits

STEPS = 600
RATE = 5e-5
LORA_RATE = 5e-4


class TextToText(Task):
    name = "text_to_text"
    declaration = DECLARATION
    needs = Capability.TEXTS | Capability.GENERATION
    example_model = "hf://facebook/bart-base"

    def check(self, asked: Hyperparameters, model: ModelFacts) -> None:
        if model.untunable_because:
            raise Refusal(
                ErrorCode.NOT_TUNABLE,
                f"The model cannot be fine-tuned: {model.untunable_because}.",
                param="model",
                hint=f"Use another, such as {self.example_model}.",
            )
        if asked.fine_tune is False:
            raise invalid(
                "fine_tune",
                "A language model has no head to train alone.",
                "Leave `fine_tune` out. To train few weights, set `lora_rank`.",
            )

    def inspect(
        self, order: ValidateOrder, model: Model, facts: ModelFacts, report: Report
    ) -> Inspection:
        assert isinstance(model, LanguageModel)
        asked = order.spec.hyperparameters
        adaptable = bool(lora.projections(model))
        if asked.lora_rank and not adaptable:
            raise invalid(
                "lora_rank",
                "The model has no attention projections that adapters fit.",
                "Leave `lora_rank` out.",
            )
        columns, data = prepare_targets(order, report)
        limits = choose_limits(asked, model, Split(order.examples_dir / "train"), data, report)
        return Inspection(
            task=self.name,
            declaration=self.declaration,
            model=facts,
            data=data,
            settings={"columns": columns, **limits},
            reusable=adaptable,
        )

    def resolve(self, order: ValidateOrder, inspection: Inspection) -> Resolved:
        asked, count = order.spec.hyperparameters, inspection.data.train
        batch_size = asked.batch_size or clamp(2 ** round(math.log2(count / 250)), 8, 64)
        epochs = asked.epochs or clamp(STEPS / divide_up(count, batch_size), 1, 5)
        usual = LORA_RATE if asked.lora_rank else RATE * inspection.model.rate_factor
        automatic = for_optimizer(usual, asked.optimizer)
        rate, decay = asked.learning_rate or automatic, decay_for(asked, 0.01)
        phases = [plan_phase("tune", 0, count, epochs, batch_size, rate, decay)]
        best = asked.best_metric or "loss"
        return resolve_plan(asked, inspection, phases, lora_rank=asked.lora_rank, best_metric=best)

    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner:
        return Generator(order, devices, channel)

    def export(self, order: TrainOrder, weights: Arrays) -> Export:
        return GeneratorExport(order, weights)

    def predict(self, model: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]:
        sources = parse_each(instances, text_instance)
        return [{"text": text} for text in write_texts(model, sources, lambda _: None)]
