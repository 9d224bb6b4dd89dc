"""Parts of a classifier's defaults, inside a process that has TensorFlow."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from hubtune.trainer.models.model import OWN_HEAD, ModelRequest, OwnHead
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.tasks.classification.declaration import OF_IMAGES
from hubtune.trainer.tasks.classification.image_inputs import crop_boxes
from hubtune.trainer.tasks.classification.own_head import for_classes
from hubtune.trainer.tasks.classification.scores import Scores
from hubtune.trainer.tasks.detection.feed import windows_for
from hubtune.trainer.training.selection import keep_if_better, rank_of
from hubtune.trainer.training.state import State


def kept_epoch(selection, epochs):
    judged = {"declaration": OF_IMAGES, "best_metric": "balanced_accuracy"}
    resolved, state = SimpleNamespace(selection=selection, **judged), State()
    labels = np.repeat([0, 1], [5, 100])
    for state.step, (phase, rare, common) in enumerate(epochs):
        right = np.concatenate([np.arange(5) < rare, np.arange(100) < common])
        scores = Scores(labels)
        scores.add(np.arange(105), 0.1 + 0.8 * np.eye(2)[np.where(right, labels, 1 - labels)])
        found = scores.validation()
        keep_if_better(state, found, rank_of(found, resolved, phase), resolved)
    return state.best_step


def shares_mirrored(flips):
    boxes, windows = (each(0, 1, 500, flips=flips) for each in (crop_boxes, windows_for))
    return [np.mean(boxes[:, 1] > boxes[:, 3]), np.mean(windows[:, 0] > windows[:, 2])]


def own_probabilities(folder, texts):
    model = load_model(ModelRequest(Path(folder), pooling=OWN_HEAD))
    vectors = model(model.tokenize([tf.constant(texts)]))
    return tf.nn.softmax(vectors @ model.own_head.kernel + model.own_head.bias).numpy()


def matched_columns(labels, classes):
    numbers = np.arange(len(labels))
    head = for_classes(OwnHead(labels, numbers[None], numbers, None), classes)
    return head and head.bias
