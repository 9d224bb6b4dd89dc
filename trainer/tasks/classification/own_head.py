"""Whether a published classifier's labels are the data's classes."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from ...data.examples import Split
from ...models.model import OwnHead
from ...training.batches import inference_batches
from .inputs import Inputs
from .scores import Scores

_EXAMPLES_TRIED = 96
_ROWS_AT_ONCE = 8


def for_classes(head: OwnHead | None, classes: list[str]) -> OwnHead | None:
    """The head with one column for each class, if it knows them all by name or by number."""
    if head is None:
        return None
    names = [_plain(each) for each in head.labels]
    columns = {name: column for column, name in enumerate(names) if names.count(name) == 1}
    wanted = [_plain(each) for each in classes]
    numbers = {str(column): column for column in range(len(names))}
    if not columns.keys() >= set(wanted) and numbers.keys() == set(wanted):
        columns = numbers
    if not columns.keys() >= set(wanted) or len(set(wanted)) < len(wanted):
        return None
    chosen = [columns[each] for each in wanted]
    return replace(head, labels=classes, kernel=head.kernel[:, chosen], bias=head.bias[chosen])


def _plain(label: str) -> str:
    return " ".join(label.casefold().replace("_", " ").split())


def names_match(head: OwnHead, classes: list[str]) -> bool:
    return {*map(_plain, classes)} <= {*map(_plain, head.labels)}


def knows_the_task(head: OwnHead, inputs: Inputs, train: Split) -> bool:
    """Numbers could be any task's labels, so the head must get halfway from chance to perfect."""
    rows = np.sort(np.random.default_rng(0).permutation(len(train))[:_EXAMPLES_TRIED])
    scores = Scores(train.labels[rows])
    for places in inference_batches(np.arange(len(rows)), _ROWS_AT_ONCE, None):
        raw = [
            train.read(name, rows[places]) for name in ("input", "input_pair") if train.has(name)
        ]
        features = inputs.encode_raw(tf.stack(raw, axis=1) if raw[1:] else tf.constant(raw[0]))
        scores.add(places, tf.nn.softmax(features @ head.kernel + head.bias).numpy())
    return scores.metrics()["balanced_accuracy"] >= (1 + 1 / len(head.labels)) / 2
