"""The detector's parts on inputs whose answers are known."""

from pathlib import Path

import keras_hub
import numpy as np
import tensorflow as tf

from hubtune.reports import Resolved
from hubtune.trainer.data.examples import Split, read_classes
from hubtune.trainer.models.model import ModelRequest
from hubtune.trainer.tasks.detection import feed
from hubtune.trainer.tasks.detection.anchors import Anchors, AnchorShapes
from hubtune.trainer.tasks.detection.retinanet import RetinaNet
from hubtune.trainer.tasks.detection.scores import Scores


def augmented_boxes(count):
    """Each box as the feed moves it, and where its white patch ends up in the pixels."""
    pixels = np.zeros((count, 64, 96, 3), np.uint8)
    pixels[:, 20:44, 24:50] = 255
    truth = np.tile(np.float32([24 / 96, 20 / 64, 50 / 96, 44 / 64, 0, 0]), (count, 1, 1))
    windows = feed.windows_for(0, 1, count, flips=True)
    images = feed.images_of({"pixels": pixels, "window": tf.constant(windows)}).numpy()
    seen = []
    for image in images:
        ys, xs = np.nonzero(image[..., 0] > 0.75)
        seen.append([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
    return feed.seen_through(truth, windows)[:, 0, :4] * [96, 64, 96, 64], seen


def perfect_outputs(truth):
    """The loss and the detections of a network that gives each anchor just what it is asked for."""
    anchors, truth = Anchors((64, 96), [3, 4, 5], AnchorShapes()), tf.constant(truth, tf.float32)
    matched, positive, _ = anchors._match(truth)
    logits = 40 * tf.one_hot(tf.cast(matched[..., 4], tf.int32), 2) * positive - 20
    deltas = anchors._encode(matched[..., :4] * [96, 64, 96, 64])
    found = anchors.detections(logits, deltas).numpy()
    return anchors.losses(logits, deltas, truth).numpy(), [each[each[:, 5] > 0] for each in found]


def scores_of_shifted_truth(examples, shares):
    """With each true box found, but moved right by a share of its width."""
    split, results = Split(Path(examples) / "train"), []
    for share in shares:
        scores = Scores(split, read_classes(Path(examples)))
        for row, boxes in enumerate(scores.truth):
            found = boxes.copy()
            found[:, [0, 2]] += share * (boxes[:, 2:3] - boxes[:, :1])
            found[:, 5] = 0.9
            scores.add(np.array([row]), np.ones((1, 2)), found[None])
        results.append(scores.metrics())
    return results


def gaps_from_preset(folder, resolved):
    """Between KerasHub's own detector and ours: in the box outputs, and in the anchors."""
    resolved = Resolved.model_validate(resolved)
    net = RetinaNet(ModelRequest(Path(folder)), resolved, ["a", "b"])
    net.start(0)
    theirs = keras_hub.models.RetinaNetObjectDetector.from_preset(folder, preprocessor=None)
    images = tf.random.stateless_uniform([2, *net.shape, 3], [0, 0])
    anchors = np.concatenate([*theirs.anchor_generator(images).values()])[:, [1, 0, 3, 2]]
    outputs = np.abs(net(images)[1] - theirs(images)["bbox_regression"]).max()
    return outputs, (
        np.abs(anchors - net.anchors._boxes) / net.anchors._sizes.min(1)[:, None]
    ).max()
