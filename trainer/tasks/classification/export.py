"""A classifier with its best weights, from raw inputs to answers."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.orders import TrainOrder

from ...channel import Report
from ...data.examples import Split, read_classes
from ...exported import About, ExportedModel, save_model
from ...exports.export import (
    Export,
    Portable,
    Scored,
    Suspects,
    largest_gap,
    raw_inputs,
    scoring_batches,
)
from ...exports.pretrained.classifiers import LastLayer, read_head, write_classifier
from ...models.branches import without_masks
from ...models.model import ModelRequest, Tensors
from ...models.registry import load_model
from ...training.batches import Rows, divide_up, prefetched
from ...weights import Arrays, variables_of, write_weights
from ..loading import export_request, inference_rows
from .head import Head
from .inputs import Inputs
from .label_review import review_labels
from .one_class import OneClass
from .target import Target


class ClassifierExport(Export):
    def __init__(
        self, order: TrainOrder, inputs: type[Inputs], target: type[Target], weights: Arrays
    ) -> None:
        super().__init__(order, weights)
        resolved, classes = order.resolved, read_classes(order.examples_dir)
        pairs = len(resolved.declaration.inputs) == 2
        self._about = About(task=resolved.task, classes=classes, pairs=pairs)
        with tf.device("CPU:0"):
            self.model = load_model(export_request(order, weights))
            self._target = target(resolved, classes, Split(order.examples_dir / "train"))
            self._head = Head(resolved.feature_size, self._target.width, resolved)
        self._inputs, self.output_range = inputs(self.model), self._target.output_range
        self._tunable = [*self._head.trainable, *self.model.weights]
        self._every = [*self._tunable, *self._head.fixed, *self._target.fixed]
        write_weights(self._every, without_masks(weights))
        if self._target.temperature:
            self._head.divide_logits(self._target.temperature.value)

    def save(self, folder: Path) -> None:
        with self._inputs.traced_once():
            save_model(
                self.model.kept,
                lambda raw: self.serve({"inputs": raw}),
                self._about,
                folder,
                trainable_variables=variables_of(self._tunable),
                variables=variables_of(self._every),
                regularization_losses=[],
                **self._inputs.reusable(lambda features: self._target.reused(self._head(features))),
            )

    def serve(self, request: Tensors) -> Tensors:
        return self._target.served(self._head(self._inputs.encode_raw(request["inputs"])))

    def as_keras(self) -> keras.Model:
        inputs, features = self._inputs.keras_features()
        outputs = self._target.keras_outputs(self._head.keras_logits(features))
        return keras.Model(inputs, outputs, name="classifier")

    def outputs(self, inputs: tf.Tensor | Tensors) -> Tensors:
        return self._target.outputs(self._head(self.model(inputs)))

    def portable(self, split: Split) -> Portable:
        encoder, target = self._inputs.portable(self.samples(split)), self._target
        return encoder._replace(
            network=lambda x: {
                "logits": target.portable(self._head(encoder.network(x)["features"]))
            },
            about=encoder.about | target.about(),
        )

    def write_pretrained(self, folder: Path, saved: ExportedModel, split: Split) -> float:
        order, target, (factor, offset) = self.order, self._target, self._target.units
        kernel, bias = self._head.on_raw_features()
        labels = self._about.classes or [target.output]
        last = LastLayer(
            kernel * factor, bias * factor + offset, labels, target.problem, target.about()
        )
        place = write_classifier(self.model, last, order.resolved, order.model_dir, folder)

        # All else, such as how a picture is scaled, must come from the folder's own files.
        request = ModelRequest(folder, None, None, order.resolved.max_length)
        again = type(self._inputs)(load_model(replace(request, pooling=self.model.pooling)))
        kernel, bias = read_head(*place, len(kernel))

        def run(samples: list[Any]) -> Arrays:
            features = again.encode_raw(tf.constant(samples)).numpy()
            logits = ((features @ kernel + bias).astype(np.float64) - offset) / factor
            outputs = target.outputs(tf.constant(logits, tf.float32))
            return {name: each.numpy() for name, each in outputs.items()}

        return largest_gap(self, saved, run)

    def samples(self, split: Split) -> list[Any]:
        return [*super().samples(split), *self._inputs.hard_samples(self._about)]

    def score(self, saved: ExportedModel, split: Split, report: Report) -> Scored:
        def outputs(rows: Rows) -> NDArray[Any]:
            return saved(raw_inputs(split, rows))[self._target.output]

        # One call alone leaves cores idle while it decodes or tokenizes.
        size = min(divide_up(inference_rows(self.order), 2), self._inputs.rows_on_a_cpu)
        batches = prefetched(outputs, scoring_batches(split, size, report), ahead=2, threads=2)
        return self._target.score(split, batches, partial(self._show, split))

    def suspect_labels(self, report: Report) -> Suspects | None:
        if isinstance(self._target, OneClass):
            return review_labels(self.order, type(self._inputs), self._show, report)
        return None

    def _show(self, split: Split, row: int) -> dict[str, Any]:
        [origin], [raw] = split.read("origin", [row]), raw_inputs(split, np.array([row]))
        return {"item": origin.decode(errors="replace"), **self._inputs.preview(raw)}
