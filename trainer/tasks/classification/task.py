"""An encoder and one dense head, on images or texts: for a class, several labels or a number.

A job that names no task comes here as classification, and its labels say which of the three it is.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hubtune.declaration import Declaration
from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import Resolved
from hubtune.spec import Hyperparameters, JobSpec

from ...channel import Channel, Report
from ...data.examples import Split
from ...data.labelled.prepare import prepare_labelled
from ...exported import ExportedModel
from ...exports.export import Export
from ...marking import Marking
from ...models.model import Capability, Model, ModelRequest, OwnHead
from ...models.probe import ModelFacts
from ...models.registry import load_model
from ...training.devices import Devices
from ...training.protocols import Learner
from ...weights import Arrays
from ..instances import parse_each
from ..loading import MOST_INFERENCE_ROWS
from ..planning import check_settings, invalid, will_tune
from ..task import Inspection, Task
from .declaration import NUMBER, OF_IMAGES, OF_TEXTS, ONE_CLASS, SEVERAL_LABELS, declare
from .defaults import resolve_classifier
from .export import ClassifierExport
from .image_inputs import ImageInputs
from .inputs import Inputs
from .learner import Classifier
from .marking import ClassMarking, LabelsMarking, NumberMarking
from .number import Number
from .one_class import OneClass
from .own_head import for_classes, knows_the_task, names_match
from .pair_inputs import PAIRINGS, pairing_for
from .several_labels import SeveralLabels
from .target import Target
from .text_inputs import TextInputs


class _Classification(Task):
    _inputs: type[Inputs]
    _target: type[Target] = OneClass
    may_use_lanes = True

    def label_fields(self, spec: JobSpec) -> Sequence[str]:
        if self._target is Number:
            return ["decimal_mark"]
        return ["multi_label", "label_separator", *["decimal_mark"] * (spec.task is None)]

    def declarations(self, spec: JobSpec) -> list[Declaration]:
        if self._target is Number:
            return [self.declaration]
        targets = [ONE_CLASS, SEVERAL_LABELS, *[NUMBER] * (spec.task is None)]
        return [declare(self._inputs.kind, each) for each in targets]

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
        kind, pairs, inputs = self._inputs.kind, train.has("input_pair"), self._inputs(model)
        settings = prepared.settings | {"pooling": model.pooling}
        name, target = self.name, SEVERAL_LABELS if "multi_label" in settings else ONE_CLASS
        if data.values:
            name, target = f"{kind}_regression", NUMBER
        if data.values and pairs:
            pairing, width = pairing_for(model, order.inputs.model, train, facts.feature_size)
            facts, settings["pairing"] = replace(facts, feature_size=width), pairing
            inputs = PAIRINGS[pairing](model) if pairing else inputs
        settings |= inputs.inspect(train, data)
        if target is ONE_CLASS and (own := self._own_head(order, model, train, data.classes)):
            facts = replace(facts, feature_size=len(own.kernel))
            settings |= {"own_head": True, "pooling": own.pooling}
        return Inspection(
            task=name,
            declaration=declare(kind, target, pairs=pairs),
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
        asked, several = order.spec.hyperparameters, inspection.settings.get("multi_label")
        who = f"{self.name} with several labels" if several else self.name
        check_settings(asked, who, [inspection.declaration])
        return resolve_classifier(asked, inspection)

    def _parts(self, resolved: Resolved) -> tuple[type[Inputs], type[Target]]:
        inputs = PAIRINGS[resolved.pairing] if resolved.pairing else self._inputs
        return inputs, SeveralLabels if resolved.multi_label else self._target

    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner:
        return Classifier(order, *self._parts(order.resolved), devices, channel)

    def export(self, order: TrainOrder, weights: Arrays) -> Export:
        return ClassifierExport(order, *self._parts(order.resolved), weights)

    def marking(self, resolved: Resolved, classes: Sequence[str]) -> Marking:
        if self._target is Number:
            return NumberMarking(resolved, classes)
        return (LabelsMarking if resolved.multi_label else ClassMarking)(resolved, classes)

    def predict(self, model: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]:
        raw = parse_each(instances, lambda each: self._inputs.from_instance(each, model.about))
        predictions = []
        for start in range(0, len(raw), MOST_INFERENCE_ROWS):
            served = model(raw[start : start + MOST_INFERENCE_ROWS])
            target = SeveralLabels if "labels" in served else self._target
            predictions += target.predictions(served, model.about.classes)
        return predictions


class _OfImages(_Classification):
    needs = Capability.IMAGES | Capability.VECTOR
    example_model = "hf://timm/resnet18.a1_in1k"
    _inputs = ImageInputs


class _OfTexts(_Classification):
    needs = Capability.TEXTS | Capability.VECTOR
    example_model = "hf://sentence-transformers/all-MiniLM-L6-v2"
    _inputs = TextInputs


class ImageClassification(_OfImages):
    name, declaration = "image_classification", OF_IMAGES


class TextClassification(_OfTexts):
    name, declaration = "text_classification", OF_TEXTS


class ImageRegression(_OfImages):
    name, declaration, _target = "image_regression", declare("image", NUMBER), Number


class TextRegression(_OfTexts):
    name, declaration, _target = "text_regression", declare("text", NUMBER), Number
