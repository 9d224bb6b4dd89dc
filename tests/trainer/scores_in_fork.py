"""Calibration, intervals and suspects on generated data whose truth is known."""

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from hubtune.declaration import Declaration, Metric
from hubtune.reports import ClassScores, Evaluation, Replicates
from hubtune.trainer.exports.export import Scored
from hubtune.trainer.exports.intervals import intervals_of
from hubtune.trainer.tasks.classification import suspects
from hubtune.trainer.tasks.classification.calibration import (
    confidence_of,
    fit_temperature,
    softmax_of_rows,
)

METRICS = [Metric(name="share", title=""), Metric(name="error", title="", is_share=False)]
METRICS[1].higher_is_better = False
DECLARED = Declaration(roles=[], inputs=[], answer=[], metrics=METRICS, settings=[])


def _drawn(random, count, classes):
    logits = random.normal(0, 3, (count, classes))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return logits, labels[:, None] == np.arange(classes)


def temperatures(factors):
    """Found for logits that are too large by each factor: of classes, and of several labels."""
    random = np.random.default_rng(0)
    logits, truths = _drawn(random, 4000, 10)
    several = random.random(logits.shape) < expit(logits)
    return [
        [fit_temperature(logits * each, truths, softmax_of_rows) for each in factors],
        [fit_temperature(logits * each, several, expit) for each in factors],
    ]


def score_after_right_answers(count):
    logits, truths = np.tile([1.0, 0], (count, 1)), np.tile([True, False], (count, 1))
    return softmax(logits[0] / fit_temperature(logits, truths, softmax_of_rows))[0]


def confidence_beside_scikit_learn():
    logits, truths = _drawn(np.random.default_rng(0), 3000, 10)
    scores = softmax(2 * logits, axis=1)
    top, right = scores.max(axis=1), truths.argmax(axis=1) == scores.argmax(axis=1)
    shares, means = calibration_curve(right, top, n_bins=15)
    counts = np.histogram(top, np.linspace(0, 1, 16))[0]
    theirs = np.average(abs(shares - means), weights=counts[counts > 0])
    return confidence_of(top, right).model_dump(), theirs, top, right


def _interval(name, values, supports=()):
    groups = np.arange(len(values)) % 40
    left_out = [values[groups != each].mean() for each in np.unique(groups)]
    found = Replicates(examples="", count=len(values), metrics={name: left_out})
    by_class = {str(each): ClassScores(support=each) for each in supports}
    scored = Scored(
        {name: values.mean()}, Evaluation(), by_class, over_classes=[name] * len(supports)
    )
    return intervals_of(scored, found, DECLARED).get(name)


def share_of_intervals_that_hold(name, truth, count):
    random = np.random.default_rng(0)
    draw = random.exponential if name == "error" else lambda p, n: random.random(n) < p
    found = [_interval(name, draw(truth, count)) for _ in range(400)]
    return np.mean([low <= truth <= high for low, high in found])


def intervals_of_all_right(count, supports=()):
    wilson = binomtest(count, count).proportion_ci(method="wilson")
    return _interval("share", np.ones(count), supports), wilson


def flips_found(classes, each, width, separation, numbers_at_once):
    """The rows that were flipped, their true classes, and the suspects. The last class has one."""
    suspects._NUMBERS_AT_ONCE = numbers_at_once
    random = np.random.default_rng(0)
    truths = random.permutation([*np.repeat(np.arange(classes), each), classes])
    centres = random.normal(0, separation, (classes + 1, width))
    mixing = random.normal(size=(width, width)) / np.sqrt(width)
    features = np.float32(centres[truths] + random.normal(size=(len(truths), width)) @ mixing + 50)
    flipped = np.flatnonzero((random.random(len(truths)) < 0.05) & (truths < classes))
    labels = truths.copy()
    labels[flipped] = (truths[flipped] + random.integers(1, classes, len(flipped))) % classes
    starts = [0, len(labels) * 4 // 5]
    splits = map(suspects.Labelled, np.split(features, starts[1:]), np.split(labels, starts[1:]))
    found = suspects.find_suspects([*splits], lambda: None)
    rows = found and [[starts[one.split] + one.row, one.suggested] for one in found]
    return np.stack([flipped, truths[flipped]], axis=1), rows
