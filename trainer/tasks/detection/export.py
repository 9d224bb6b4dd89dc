"""A detector with its best weights, from image files to boxes in their own pixels."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.orders import TrainOrder
from hubtune.reports import Evaluation, ImageSample, LabelledBox

from ...channel import Report
from ...data.boxes.prepare import read_sizes
from ...data.examples import Split, read_classes
from ...exported import About, ExportedModel, save_model
from ...exports.export import Export, Portable, Scored, scoring_batches
from ...exports.onnx.inputs import about_images, image_specs
from ...images import decode_image, resize_image
from ...models.model import Tensors
from ...resizing import WHOLE
from ...weights import Arrays, variables_of, write_weights
from ..loading import inference_rows, model_request
from ..pixels import thumbnail
from .anchors import LOWEST_SCORE, MOST_DETECTIONS, SUPPRESSED_OVERLAP
from .feed import TRUTH, images_of, truth_of
from .retinanet import RetinaNet
from .scores import Scores

ROWS_AT_ONCE = 8
SAMPLES_SHOWN = 12
THUMBNAIL_SIZE = 640


def detect(saved: ExportedModel, files: list[bytes]) -> NDArray[np.float32]:
    """For each file, rows of a box, a class and a score. Those with a score of 0 are padding."""
    outputs = saved(files)
    columns = outputs["boxes"], outputs["classes"][..., None], outputs["scores"][..., None]
    return np.concatenate(columns, axis=-1, dtype=np.float32)


def labelled(rows: NDArray[np.float32], classes: list[str], *, scored: bool) -> list[LabelledBox]:
    return [
        LabelledBox(label=classes[int(label)], score=last if scored else None, box=box)
        for *box, label, last in rows.tolist()
        if last or not scored
    ]


class DetectorExport(Export):
    def __init__(self, order: TrainOrder, weights: Arrays) -> None:
        super().__init__(order, weights)
        self._classes = read_classes(order.examples_dir)
        with tf.device("CPU:0"):
            self._net = RetinaNet(model_request(order), order.resolved, self._classes)
        self.model = self._net.backbone
        write_weights([*self._net.weights, *self.model.weights], weights)

    def save(self, folder: Path) -> None:
        net, shape = self._net, self._net.shape
        run = tf.function(net, input_signature=[tf.TensorSpec([None, *shape, 3])], autograph=False)

        def read(files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            def one(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                upright = decode_image(encoded)
                return resize_image(upright, shape, WHOLE), tf.shape(upright)[:2]

            specs = tf.TensorSpec([*shape, 3], tf.uint8), tf.TensorSpec([2], tf.int32)
            pixels, sizes = tf.map_fn(one, files, fn_output_signature=specs)
            return images_of({"pixels": pixels}), sizes

        def answer(images: tf.Tensor, sizes: tf.Tensor) -> dict[str, tf.Tensor]:
            found = net.anchors.detections(*run(images))
            classes, scores = tf.cast(found[..., 4], tf.int32), found[..., 5]
            sides = tf.cast(tf.tile(sizes[:, ::-1], [1, 2]), tf.float32)
            return {
                "boxes": found[..., :4] * sides[:, None],
                "scores": scores,
                "classes": classes,
                "labels": tf.where(scores > 0, tf.gather(self._classes, classes), ""),
                "count": tf.math.count_nonzero(scores, axis=1, dtype=tf.int32),
            }

        def losses(files: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
            logits, deltas = run(read(files)[0])
            return net.anchors.losses(logits, deltas, truth)

        kept = [*net.backbone.kept, *variables_of(net.weights)]
        call = tf.function(
            lambda images: answer(
                tf.image.resize(images, shape, antialias=True), tf.shape(images)[None, 1:3]
            ),
            input_signature=[tf.TensorSpec([None, None, None, 3])],
            autograph=False,
        )
        files_and_truth = [tf.TensorSpec([None], tf.string), TRUTH]
        scored = tf.function(losses, input_signature=files_and_truth, autograph=False)
        about = About(task=self.order.resolved.task, classes=self._classes)
        save_model(
            kept, lambda raw: answer(*read(raw)), about, folder, __call__=call, losses=scored
        )

    def portable(self, split: Split) -> Portable:
        def network(inputs: Tensors) -> Tensors:
            logits, deltas = self._net.forward(inputs["images"])
            return {"logits": logits, "boxes": self._net.anchors.boxes(deltas)}

        limits = {
            "most": MOST_DETECTIONS,
            "lowest_score": LOWEST_SCORE,
            "suppressed_overlap": SUPPRESSED_OVERLAP,
        }
        about = about_images(self._net.shape, WHOLE) | {"detections": limits}
        return Portable(network, image_specs(self._net.shape), about, self.samples(split))

    def score(self, saved: ExportedModel, split: Split, report: Report) -> Scored:
        scores = Scores(split, self._classes)
        for rows in scoring_batches(split, min(ROWS_AT_ONCE, inference_rows(self.order)), report):
            files = split.read("input", rows)
            scores.add(rows, saved.losses(files, truth_of(split, rows)), detect(saved, files))
        evaluation = Evaluation(classes=self._classes, images=self._samples(split, scores))
        return Scored(
            scores.metrics(),
            evaluation,
            scores.per_class(),
            scores.replicates,
            over_classes=("map50", "map"),
        )

    def _samples(self, split: Split, scores: Scores) -> list[ImageSample]:
        rows = range(min(len(split), SAMPLES_SHOWN))
        columns = rows, split.read("origin", rows), split.read("input", rows)
        return [
            ImageSample(
                item=origin.decode(errors="replace"),
                thumbnail=thumbnail(file, THUMBNAIL_SIZE),
                width=width,
                height=height,
                labelled=labelled(scores.truth[row], self._classes, scored=False),
                predicted=labelled(scores.found[row], self._classes, scored=True),
            )
            for row, origin, file, (width, height) in zip(
                *columns, read_sizes(split, rows).tolist(), strict=True
            )
        ]
