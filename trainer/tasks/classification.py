"""Classification, of images or of text: an encoder, a head and a softmax."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder, ValidateOrder
from hubtune.reports import DataReport, Resolved, Result
from hubtune.spec import TaskName

from ..channel import Channel
from ..data.examples import Split, read_classes
from ..data.labelled import prepare_labelled
from ..exported import About, ExportedModel, save_model
from ..models.probe import ProbedModel
from ..models.registry import load_encoder
from ..training.batches import inference_batches
from ..training.devices import Devices
from ..training.protocols import Learner
from ..weights import Arrays, variables_of, write_weights
from .classifier import MOST_INFERENCE_ROWS, Classifier, inference_rows, model_request
from .defaults import check_settings, resolve_classifier
from .head import Head
from .inputs import Inputs
from .scores import Scores
from .task import Report


class Classification:
    def __init__(self, name: TaskName, inputs: type[Inputs]) -> None:
        self.name = name
        self.kind = inputs.kind
        self._inputs = inputs

    def validate(
        self, order: ValidateOrder, model: ProbedModel, report: Report
    ) -> tuple[Resolved, DataReport]:
        check_settings(order.spec.hyperparameters, model)  # Before the slow part.
        prepared = prepare_labelled(order, self.kind, report)
        data, train = prepared.report, Split(order.examples_dir / "train")
        data.warnings += model.encoder.warnings
        known = self._inputs(model.encoder).examine(train, data)
        known |= {"task": self.name, "columns": prepared.columns}
        return resolve_classifier(order.spec.hyperparameters, model, train, data, known), data

    def learner(self, order: TrainOrder, devices: Devices, channel: Channel) -> Learner:
        return Classifier(order, self._inputs, devices, channel)

    def export(self, order: TrainOrder, weights: Arrays, folder: Path) -> list[Path]:
        """Build the model again in float32, on the CPU and outside the strategy."""
        classes = read_classes(order.examples_dir)
        with tf.device("CPU:0"):
            inputs = self._inputs(load_encoder(model_request(order)))
            head = Head(order.resolved.feature_size, len(classes), order.resolved)
        tunable = [*head.trainable, *inputs.encoder.weights]
        write_weights([*tunable, *head.fixed], weights)

        def serve(raw: tf.Tensor) -> dict[str, tf.Tensor]:
            scores = tf.nn.softmax(head(inputs.encode_raw(raw)))
            return {"label": tf.gather(classes, tf.argmax(scores, axis=1)), "scores": scores}

        root = tf.__internal__.tracking.AutoTrackable()
        root.kept = list(inputs.encoder.kept)
        root.trainable_variables = variables_of(tunable)
        root.variables = variables_of([*tunable, *head.fixed])
        root.regularization_losses = []
        inputs.make_reusable(root, head)
        pairs = Split(order.examples_dir / "train").has("input_pair")
        save_model(root, serve, About(task=self.name, classes=classes, pairs=pairs), folder)
        labels = order.work_dir / "labels.txt"
        labels.write_text("".join(f"{' '.join(name.splitlines())}\n" for name in classes), "utf-8")
        return [labels]

    def score_export(
        self, order: TrainOrder, folder: Path, best_step: int, report: Report
    ) -> Result:
        model = ExportedModel(folder)

        def score(name: str) -> Scores:
            split = Split(order.examples_dir / name)
            scores, done = Scores(split.labels), 0
            every_row = np.arange(len(split))
            for rows in inference_batches(every_row, inference_rows(order), split.sizes("input")):
                raw: list[Any] = split.read("input", rows)
                if model.about.pairs:
                    raw = list(zip(raw, split.read("input_pair", rows), strict=True))
                scores.add(rows, model(raw)["scores"])
                done += len(rows)
                report(f"Scored the export on {done:,} of {len(split):,} {name} examples")
            return scores

        validation = score("validation")
        has_test = (order.examples_dir / "test").is_dir()
        return Result(
            metrics=validation.metrics(),
            test_metrics=score("test").metrics() if has_test else None,
            per_class=validation.per_class(model.about.classes),
            best_step=best_step,
        )

    def predict(self, model: ExportedModel, instances: Sequence[Any]) -> list[dict[str, Any]]:
        raw, classes = self._inputs.from_instances(instances, model.about), model.about.classes
        return [
            {
                "label": classes[row.argmax()],
                "scores": dict(zip(classes, row.tolist(), strict=True)),
            }
            for start in range(0, len(raw), MOST_INFERENCE_ROWS)
            for row in model(raw[start : start + MOST_INFERENCE_ROWS])["scores"]
        ]
