"""Classification, of images or of text: an encoder, a head and a softmax."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import Resolved
from hubtune.spec import Hyperparameters

from ...channel import Channel, Report
from ...data.examples import Split
from ...data.labelled.prepare import prepare_labelled
from ...exported import ExportedModel
from ...exports.export import Export
from ...models.model import Capability, Model, ModelRequest, OwnHead
from ...models.probe import ModelFacts
from ...models.registry import load_model
from ...training.devices import Devices
from ...training.protocols import Learner
from ...weights import Arrays
from ..instances import parse_each
from ..loading import MOST_INFERENCE_ROWS
from ..planning import invalid, will_tune
from ..task import Inspection, Task
from .declaration import OF_IMAGES, OF_PAIRS, OF_TEXTS
from .defaults import resolve_classifier
from .export import ClassifierExport
from .image_inputs import ImageInputs
from .inputs import Inputs
from .learner import Classifier
from .own_head import for_classes, knows_the_task, names_match
from .text_inputs import TextInputs


class _Classification(Task):
    _inputs: type[Inputs]

    def check(self, asked: Hyperparameters, model: ModelFacts) -> None:
        if asked.head_epochs == 0 and not will_tune(asked, model):
            why = model.untunable_because or "`fine_tune` is false"
            raise invalid(
                "head_epochs",
                f"`head_epochs: 0` leaves nothing to train, because the model is frozen: {why}.",
                "Leave `head_epochs` out.",
            )

    def inspect(
        self, order: ValidateOrder, model: Model, facts: ModelFacts, report: Report
    ) -> Inspection:
        prepared = prepare_labelled(order, self._inputs.kind, report)
        data, train = prepared.report, Split(order.examples_dir / "train")
        data.warnings += model.warnings
        settings = self._inputs(model).inspect(train, data) | {"pooling": model.pooling}
        if own := self._own_head(order, model, train, data.classes):
            facts = replace(facts, feature_size=len(own.kernel))
            settings |= {"own_head": True, "pooling": own.pooling}
        return Inspection(
            task=self.name,
            declaration=OF_PAIRS if train.has("input_pair") else self.declaration,
            model=facts,
            data=data,
            settings=settings | {"columns": prepared.columns},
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
        train = Split(order.examples_dir / "train")
        return resolve_classifier(order.spec.hyperparameters, inspection, train)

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


class ImageClassification(_Classification):
    name = "image_classification"
    declaration = OF_IMAGES
    needs = Capability.IMAGES | Capability.VECTOR
    example_model = "hf://timm/resnet18.a1_in1k"
    _inputs = ImageInputs


class TextClassification(_Classification):
    name = "text_classification"
    declaration = OF_TEXTS
    needs = Capability.TEXTS | Capability.VECTOR
    example_model = "hf://sentence-transformers/all-MiniLM-L6-v2"
    _inputs = TextInputs
