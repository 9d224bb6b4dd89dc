"""RetinaNet's anchors: which box each should find, the loss, and boxes from its outputs.

Their order and encoding are those of KerasHub's presets. Boxes are left, top, right and bottom.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

POSITIVE_OVERLAP, NEGATIVE_OVERLAP = 0.5, 0.4
FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2.0
SMOOTH_BELOW = 1 / 9
MOST_DETECTIONS = 100
LOWEST_SCORE = 0.05
SUPPRESSED_OVERLAP = 0.5
_MOST_GROWTH = math.log(1000 / 16)


class AnchorShapes(NamedTuple):
    size: float = 4
    """The smallest one's side, in strides."""
    scales: int = 3
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)

    @property
    def per_place(self) -> int:
        return self.scales * len(self.ratios)


class Anchors:
    def __init__(self, shape: tuple[int, int], levels: Iterable[int], shapes: AnchorShapes) -> None:
        self._sides = np.array(shape[::-1] * 2, np.float32)
        every = []
        for stride in (2**level for level in levels):
            sides = stride * shapes.size * 2 ** (np.arange(shapes.scales) / shapes.scales)
            stretch = np.sqrt(shapes.ratios)[:, None]
            halves = np.stack([sides / stretch, sides * stretch], -1).reshape(-1, 2) / 2
            down, across = np.meshgrid(*(np.arange(0, n, stride) for n in shape), indexing="ij")
            centres = np.stack([across, down], -1).reshape(-1, 1, 2)
            every.append(np.concatenate([centres - halves, centres + halves], -1).reshape(-1, 4))
        self._boxes = np.concatenate(every).astype(np.float32)
        self._sizes = self._boxes[:, 2:] - self._boxes[:, :2]
        self._centres = self._boxes[:, :2] + self._sizes / 2

    def losses(self, logits: tf.Tensor, deltas: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
        """For each image, the summed loss and the count of positive anchors.

        `truth` has prepared boxes in shares of the image, padded with rows of zeros.
        """
        matched, positive, counted = self._match(truth)
        wanted = tf.one_hot(tf.cast(matched[..., 4], tf.int32), logits.shape[-1]) * positive
        miss = tf.abs(wanted - tf.sigmoid(logits))
        balance = wanted * FOCAL_ALPHA + (1 - wanted) * (1 - FOCAL_ALPHA)
        entropy = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)
        focal = balance * miss**FOCAL_GAMMA * entropy * counted

        gap = tf.abs(deltas - self._encode(matched[..., :4] * self._sides))
        near = tf.minimum(gap, SMOOTH_BELOW)
        distance = (near**2 / (2 * SMOOTH_BELOW) + gap - near) * positive
        total = tf.reduce_sum(focal, [1, 2]) + tf.reduce_sum(distance, [1, 2])
        return tf.stack([total, tf.reduce_sum(positive, [1, 2])], axis=1)

    def boxes(self, deltas: tf.Tensor) -> tf.Tensor:
        """Each anchor's, in shares of the image."""
        centres = self._centres + deltas[..., :2] * self._sizes
        halves = self._sizes * tf.exp(tf.minimum(deltas[..., 2:], _MOST_GROWTH)) / 2
        shares = tf.concat([centres - halves, centres + halves], -1) / self._sides
        return tf.clip_by_value(shares, 0, 1)

    def detections(self, logits: tf.Tensor, deltas: tf.Tensor) -> tf.Tensor:
        """For each image, rows of a box in shares, a class and a score: the best first, then 0s."""
        boxes, scores, classes, _ = tf.image.combined_non_max_suppression(
            self.boxes(deltas)[:, :, None],
            tf.sigmoid(logits),
            MOST_DETECTIONS,
            MOST_DETECTIONS,
            SUPPRESSED_OVERLAP,
            LOWEST_SCORE,
        )
        rows = tf.concat([boxes, classes[..., None], scores[..., None]], -1)
        return tf.ensure_shape(rows, [None, MOST_DETECTIONS, 6])

    def _match(self, truth: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each anchor's row of `truth`, whether it should find that, and whether it counts."""
        boxes, ignored = (truth[..., :4] * self._sides)[:, None], truth[:, None, :, 5]
        left, top, right, bottom = tf.unstack(boxes, axis=-1)
        own = self._boxes[:, :, None]
        across = tf.minimum(right, own[:, 2]) - tf.maximum(left, own[:, 0])
        down = tf.minimum(bottom, own[:, 3]) - tf.maximum(top, own[:, 1])
        shared, own_area = tf.nn.relu(across) * tf.nn.relu(down), self._sizes.prod(1)[:, None]
        overlap = shared / (own_area + (right - left) * (bottom - top) - shared) * (1 - ignored)

        # A box that no anchor overlaps enough still gets its nearest ones. Anchors that hold a
        # small box whole are equally near but for rounding, which must not choose between them.
        nearest = (overlap >= tf.reduce_max(overlap, 1, keepdims=True) * 0.9999) & (overlap > 0)
        claim = overlap + tf.cast(nearest, tf.float32)
        positive = tf.reduce_max(claim, -1, keepdims=True) >= POSITIVE_OVERLAP
        negative = (tf.reduce_max(overlap, -1, keepdims=True) < NEGATIVE_OVERLAP) & (
            tf.reduce_max(shared / own_area * ignored, -1, keepdims=True) < NEGATIVE_OVERLAP
        )
        matched = tf.gather(truth, tf.argmax(claim, -1), batch_dims=1)
        return matched, tf.cast(positive, tf.float32), tf.cast(positive | negative, tf.float32)

    def _encode(self, boxes: tf.Tensor) -> tf.Tensor:
        sizes = boxes[..., 2:] - boxes[..., :2]
        shift = (boxes[..., :2] + sizes / 2 - self._centres) / self._sizes
        return tf.concat([shift, tf.math.log(tf.maximum(sizes, 1e-3) / self._sizes)], -1)
