"""Classification, of images or of text: an encoder, a head and a softmax."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import Resolved
from hubtune.spec import TaskName

from ...channel import Channel
from ...data.examples import Split
from ...data.labelled.prepare import prepare_labelled
from ...exported import ExportedModel
from ...models.model import Model, ModelRequest, OwnHead
from ...models.probe import ModelFacts
from ...models.registry import load_model
from ...training.devices import Devices
from ...training.protocols import Learner
from ...weights import Arrays
from ..instances import parse_each
from ..loading import MOST_INFERENCE_ROWS
from ..task import Export, Inspection, Report
from .defaults import check_settings, resolve_classifier
from .export import ClassifierExport
from .inputs import Inputs
from .learner import Classifier
from .own_head import for_classes, knows_the_task, names_match


class Classification:
    def __init__(self, name: TaskName, inputs: type[Inputs], example_model: str) -> None:
        self.name = name
        self.example_model = example_model
        self.kind = inputs.kind
        self._inputs = inputs

    def recognises(self, order: ValidateOrder) -> bool:
        return True

    def inspect(
        self, order: ValidateOrder, model: Model, facts: ModelFacts, report: Report
    ) -> Inspection:
        check_settings(order.spec.hyperparameters, facts)  # Before the slow part.
        prepared = prepare_labelled(order, self.kind, report)
        data, train = prepared.report, Split(order.examples_dir / "train")
        data.warnings += model.warnings
        settings = self._inputs(model).inspect(train, data) | {"pooling": model.pooling}
        if own := self._own_head(order, model, train, data.classes):
            facts = replace(facts, feature_size=len(own.kernel))
            settings |= {"own_head": True, "pooling": own.pooling}
        return Inspection(
            model=facts,
            data=data,
            settings=settings | {"task": self.name, "columns": prepared.columns},
            # A table's paths may lead anywhere.
            reusable="image" not in prepared.columns and not facts.raised,
        )

    def _own_head(
        self, order: ValidateOrder, model: Model, train: Split, classes: list[str]
    ) -> OwnHead | None:
        own = for_classes(model.own_head, classes)
        if not (own and model.own_head) or names_match(model.own_head, classes):
            return own
        request = ModelRequest(order.inputs.model, pooling=own.pooling)
        return own if knows_the_task(own, self._inputs(load_model(request)), train) else None

    def resolve(self, order: ValidateOrder, inspection: Inspection) -> Resolved:
        asked, train = order.spec.hyperparameters, Split(order.examples_dir / "train")
        check_settings(asked, inspection.model)
        return resolve_classifier(
            asked, inspection.model, train, inspection.data, inspection.settings
        )

    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner:
        return Classifier(order, self._inputs, devices, channel)

    def export(self, order: TrainOrder, weights: Arrays) -> Export:
        return ClassifierExport(order, self._inputs, weights)

    def predict(self, model: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]:
        raw = parse_each(instances, lambda each: self._inputs.from_instance(each, model.about))
        classes = model.about.classes
        return [
            {
                "label": classes[row.argmax()],
                "scores": dict(zip(classes, row.tolist(), strict=True)),
            }
            for start in range(0, len(raw), MOST_INFERENCE_ROWS)
            for row in model(raw[start : start + MOST_INFERENCE_ROWS])["scores"]
        ]
