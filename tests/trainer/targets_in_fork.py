"""The parts of several labels and numbers that need a process with TensorFlow."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.metrics import f1_score, precision_recall_curve

from hubtune.trainer.models.model import ModelRequest
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.tasks.classification.label_scores import threshold_for
from hubtune.trainer.tasks.classification.number_scores import number_metrics


def cosines(folder, pairs):
    model = load_model(ModelRequest(Path(folder)))
    one, other = (
        model(model.tokenize([tf.constant(texts)])).numpy() for texts in zip(*pairs, strict=True)
    )
    return (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)


def metrics_of_a_constant():
    return number_metrics(np.arange(5.0), np.full(5, 2.0), 1.0)


def f1_on_new_examples(mean_logit, overconfidence):
    """With our thresholds, with those that are best on the 400 examples seen, and with a half."""
    random, found = np.random.default_rng(0), []
    for _ in range(60):
        logits = random.normal(mean_logit, 2.5, 10_400)
        truths = random.random(len(logits)) < 1 / (1 + np.exp(-logits))
        truths[0] |= not truths[:400].any()
        scores = np.float32(1 / (1 + np.exp(-logits - overconfidence)))
        precision, recall, cuts = precision_recall_curve(truths[:400], scores[:400])
        best_seen = cuts[(precision * recall / (precision + recall + 1e-9))[:-1].argmax()]
        tried = threshold_for(truths[:400], scores[:400]), best_seen, 0.5
        chosen = scores[400:, None] >= np.array(tried)
        found.append(f1_score(np.tile(truths[400:, None], 3), chosen, average=None))
    return np.mean(found, axis=0)
