"""The tasks' scorers on made-up answers, beside outside scorers on the very same examples."""

from itertools import count
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss

from hubtune.comparison import Scores, lead_of
from hubtune.declaration import Metric
from hubtune.trainer.data.examples import Split, SplitWriter
from hubtune.trainer.tasks.classification import scores as one_class
from hubtune.trainer.tasks.classification.label_scores import LabelScores
from hubtune.trainer.tasks.classification.number_scores import number_replicates
from hubtune.trainer.tasks.detection import scores as detection
from hubtune.trainer.tasks.generation import scores as generation
from hubtune.trainer.tasks.replicates import Groups

_NUMBERS = count()


def split_of(folder, names, labels=None, **fields):
    path, fields = Path(folder, str(next(_NUMBERS))), {"input": names, **fields}
    with SplitWriter(path, [*fields, "origin"]) as writer:
        for row in range(len(names)):
            cells = {name: each[row] for name, each in fields.items()} | {"origin": f"{path}:{row}"}
            raw = {k: v.encode() if isinstance(v, str) else v.tobytes() for k, v in cells.items()}
            writer.add(raw, 0 if labels is None else labels[row])
    return Split(path)


def texts(size):
    return np.array([f"text {number}" for number in range(size)])


def masks_of(split, **options):
    masks = []
    Groups(split, split.labels, **options).replicates(lambda kept: masks.append(kept) or {})
    return masks


def classified(labels, probabilities):
    scores = one_class.Scores(labels)
    scores.add(np.arange(len(labels)), probabilities)
    return scores


def of_one_class(folder, random):
    labels = np.append(random.integers(0, 3, 97), [4, 5, 5])  # 3 is absent, and 4 and 5 are rare.
    chances, split = random.dirichlet(np.ones(7), 100), split_of(folder, texts(100), labels)

    def expected(kept):
        truths, said = labels[kept], chances[kept].argmax(axis=1)
        held = np.unique(truths)
        return {
            "loss": log_loss(truths, chances[kept], labels=range(7)),
            "balanced_accuracy": balanced_accuracy_score(truths, said),
            "macro_f1": f1_score(truths, said, labels=held, average="macro"),
        }

    return split, classified(labels, chances).replicates(split, [*"abcdefg"]), expected


def of_several_labels(folder, random):
    truths, scores = random.random((2, 100, 4))
    truths, split = truths < [0.5, 0.3, 0.2, 0], split_of(folder, texts(100))
    truths[7, 3] = True

    def expected(kept):
        pair, held = (truths[kept], scores[kept] >= 0.5), np.flatnonzero(truths[kept].any(axis=0))
        return {
            "macro_f1": f1_score(*pair, labels=held, average="macro"),
            "micro_f1": f1_score(*pair, average="micro"),
        }

    return split, LabelScores(truths, scores, 0.5).replicates(split, [*"abcd"]), expected


def of_numbers(folder, random):
    truths, said = random.normal(size=(2, 100)).round(1)
    split = split_of(folder, texts(100), truth=truths)

    def expected(kept):
        return {"spearman": stats.spearmanr(truths[kept], said[kept]).statistic}

    return split, number_replicates(split, said, 1.0), expected


def detected(folder, truth, found, classes):
    split = split_of(folder, texts(len(truth)), boxes=truth)
    scores = detection.Scores(split, classes)
    scores.add(np.arange(len(truth)), np.ones((len(truth), 2)), found)
    return split, scores


def boxes_and_guesses(random, images, classes, guesses):
    """Some boxes are to be ignored."""
    corners = random.uniform(0, 80, (images, 4, 2))
    columns = random.integers(0, classes, (images, 4)), random.random((images, 4)) < 0.1
    truth = np.dstack([corners, corners + 30, *columns]).astype(np.float32)
    found = truth[:, random.integers(0, 4, guesses)]
    found[..., :4] += random.normal(0, 3, (images, guesses, 4))
    found[..., 5] = random.uniform(-0.2, 1, (images, guesses))
    return truth, found


def of_boxes(folder, random):
    """pycocotools scores each subset from the start."""
    (truth, found), classes = boxes_and_guesses(random, 12, 3, 6), [*"abcde"]
    truth[0, 0, 4:], found[1, 0, 4:] = (3, 0), (4, 0.9)  # One is never found, and one never there.
    split, scores = detected(folder, truth, found, classes)

    def expected(kept):
        return detected(folder, truth[kept], found[kept], classes)[1].metrics()

    return split, scores.replicates(), expected


def beside_outside_scorers(folder):
    """By task and metric: its replicates, and what they should be."""
    pairs = {}
    for make in (of_one_class, of_several_labels, of_numbers, of_boxes):
        split, replicates, expected = make(folder, np.random.default_rng(0))
        theirs = [*map(expected, masks_of(split))]
        for name in theirs[0]:
            pairs[f"{make.__name__} {name}"] = replicates.metrics[name], [e[name] for e in theirs]
    return pairs


def of_rearranged_examples(folder):
    random = np.random.default_rng(0)
    labels, chances = random.integers(0, 2, 90), random.dirichlet([1, 1], 90)

    def found(names, labels, chances, classes="ab"):
        split = split_of(folder, names, labels)
        return classified(labels, chances).replicates(split, [*classes]).model_dump()

    order = random.permutation(90)
    return {
        "first": found(texts(90), labels, chances),
        "shuffled": found(texts(90)[order], labels[order], chances[order]),
        "renumbered": found(texts(90), 1 - labels, chances[:, ::-1], "ba"),
        "relabelled": found(texts(90), labels ^ (order == 0), chances),
        "reworded": found(texts(91)[1:], labels, chances),
    }


def left_out_passages(folder, passages):
    """For each group, the passage of each of its questions. Passage N has N + 1."""
    owners = np.repeat(np.arange(passages), np.arange(passages) + 1)
    split = split_of(folder, texts(len(owners)), input_context=owners)
    return [owners[~kept].tolist() for kept in masks_of(split, together="input_context")]


def verdicts_on_writers(folder):
    names = texts(260)

    def scores(order, tokens, written):
        split = split_of(folder, names[order], target=names[order])
        losses = np.stack([order * len(written), np.full(260, tokens)], axis=1)
        found = generation.Scores(split, [(np.arange(260), losses)], [written] * 200)
        return Scores("job", found.metrics(), found.replicates())

    rows = np.arange(260)
    first, others = scores(rows, 5, "text"), [(rows, 5), (rows, 6), (rows[::-1], 5)]
    metrics = [Metric(name=name, title=name) for name in ("loss", "rouge_l")]
    return [
        [lead_of(m, first, scores(*each, "no")).model_dump() for m in metrics] for each in others
    ]


def false_alarms_of_macro_f1(folder, size, classes, trials):
    """Between equally good models, with classes that fall off as 1 / rank."""
    random, split = np.random.default_rng(0), split_of(folder, texts(size))
    groups, shares = Groups(split, split.labels), 1 / np.arange(1, classes + 1)
    metric, alarms = Metric(name="macro_f1", title=""), 0
    for _ in range(trials):
        labels, *guesses = random.choice(classes, (3, size), p=shares / shares.sum())
        both = []
        for guessed in guesses:
            scores = one_class.Scores(labels)
            scores.predicted = np.where(random.random(size) < 0.7, labels, guessed)
            both.append(Scores("job", scores.metrics(), groups.replicates(scores.metrics)))
        alarms += lead_of(metric, *both).verdict == "clear"
    return alarms / trials
