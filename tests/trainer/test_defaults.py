"""What a classifier does when nothing is set."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss

import hubtune
from hubtune.events import Validated
from hubtune.trainer.data.examples import Split
from tests.support.hub_builders import write_checkpoint
from tests.support.tiny_data import WORDS

FORK = "tests.trainer.defaults_in_fork"


def write_rows(path, counts):
    rows = [(f"text {name} {n}", name) for name, count in counts.items() for n in range(count)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def test_rare_classes_get_their_weight_and_enough_validation(trainers, tiny_models, tmp_path):
    table = write_rows(tmp_path / "rows.csv", {"common": 12_000, "rare": 60, "rarest": 4})

    checked = trainers.validate(tiny_models.text_saved_model, table)

    resolved, counts = checked.resolved, checked.last(Validated).data.class_counts
    assert [counts["validation"][name] for name in ("rare", "rarest")] == [12, 1]
    masses = [resolved.class_weight[name] * count for name, count in counts["train"].items()]
    assert masses == pytest.approx([masses[0]] * 3)
    assert (resolved.best_metric, resolved.selection) == ("balanced_accuracy", "proven")
    assert [phase.clips for phase in resolved.phases[1:]] == [False, True]


@pytest.mark.parametrize(
    ("selection", "epochs", "kept"),
    [
        # Each epoch is its phase, and how many of 5 and of 100 examples it gets right.
        ("best", [(1, 4, 90), (1, 5, 90), (1, 4, 92)], 1),
        ("latest", [(1, 4, 90), (1, 5, 90), (1, 5, 88), (2, 5, 87)], 3),
        ("latest", [(1, 5, 90), (2, 5, 88), (2, 1, 60)], 1),
        ("proven", [(1, 3, 90), (2, 4, 92), (2, 4, 90)], 0),
        ("proven", [(1, 1, 50), (2, 5, 95), (2, 5, 94)], 2),
    ],
)
def test_noise_does_not_pick_the_weights(forks, selection, epochs, kept):
    assert forks.call(f"{FORK}:kept_epoch", selection, epochs) == kept


def test_images_are_mirrored_only_on_request(trainers, tiny_models, tiny_data, forks):
    usual = trainers.validate(tiny_models.image_saved_model, tiny_data.images).resolved

    assert (usual.augment, usual.flips) == (True, False)
    assert forks.call(f"{FORK}:shares_mirrored", False) == [0, 0]
    assert forks.call(f"{FORK}:shares_mirrored", True) == pytest.approx([0.5, 0.5], abs=0.1)


def test_a_wide_picture_is_cropped_as_the_model_wants_it(trainers, tiny_models, tmp_path):
    """The classes differ only at the sides, which this model's processor cuts off."""
    for name, level in (("dark", 0), ("light", 255)):
        (tmp_path / name).mkdir()
        for number in range(5):
            pixels = np.full((40, 200, 3), level, np.uint8)
            pixels[:, 60:140], pixels[0, 0] = 128, number
            Image.fromarray(pixels).save(tmp_path / name / f"{number}.png")

    run = trainers.train(trainers.validate(tiny_models.hub_resnet, tmp_path, fine_tune=False))

    assert run.result.metrics["loss"] == pytest.approx(np.log(2), abs=0.01)


def classifier_of(folder, labels):
    return Path(write_checkpoint("distilbert", folder, id2label=dict(enumerate(labels))))


@pytest.mark.parametrize(
    "settings", [{}, pytest.param({"fine_tune": False}, marks=pytest.mark.full)]
)
def test_a_head_for_the_same_labels_is_scored_and_started_from(
    trainers, tiny_data, forks, tmp_path, settings
):
    model = classifier_of(tmp_path / "model", ["WEATHER", "Food", "sport"])

    run = trainers.train(trainers.validate(model, tiny_data.texts, epochs=2, **settings), devices=2)

    split = Split(run.order.examples_dir / "validation")
    texts = [each.decode() for each in split.read("input", range(len(split)))]
    published = np.array(forks.call(f"{FORK}:own_probabilities", model, texts))[:, [1, 2, 0]]
    truths = np.eye(3)[split.labels]

    def tempered(log):
        return softmax(np.log(published) / np.exp(log), axis=1)

    fit = minimize_scalar(lambda log: ((tempered(log) - truths) ** 2).sum() + log**2 / 2)
    loss = log_loss(truths, tempered(fit.x))
    assert run.result.metrics_before["loss"] == pytest.approx(loss, abs=1e-5)
    assert run.series("validation", "loss")[0] == (0, pytest.approx(loss, abs=1e-5))


def test_a_head_for_other_labels_is_left_out(trainers, tiny_data, tmp_path):
    model = classifier_of(tmp_path / "model", ["food", "sport", "music"])

    resolved = trainers.validate(model, tiny_data.texts).resolved

    assert (resolved.own_head, resolved.pooling) == (False, "mean")


@pytest.mark.parametrize("shift", [0, pytest.param(1, marks=pytest.mark.full)])
def test_numbers_match_only_if_the_head_knows_the_task(trainers, forks, tmp_path, shift):
    model, texts = (
        classifier_of(tmp_path / "model", "abc"),
        [f"{a} {b}" for a in WORDS for b in WORDS[:4]],
    )
    weights = load_file(model / "model.safetensors")
    # Without its bias towards one label, it gives all three.
    weights["classifier.bias"] -= np.log(
        forks.call(f"{FORK}:own_probabilities", model, texts)
    ).mean(0)
    save_file(weights, model / "model.safetensors")
    labels = (np.argmax(forks.call(f"{FORK}:own_probabilities", model, texts), 1) + shift) % 3
    rows = "".join(f"{text},{label}\n" for text, label in zip(texts, labels, strict=True))
    (table := tmp_path / "rows.csv").write_text(f"text,label\n{rows}")

    assert trainers.validate(model, table).resolved.own_head == (shift == 0)


@pytest.mark.parametrize(
    ("classes", "columns"),
    [(["0", "1", "2"], [0, 1, 2]), (["negative", "very positive"], [2, 0]), (["0", "1"], None)],
)
def test_labels_match_by_name_or_by_number(forks, classes, columns):
    labels = ["VERY_POSITIVE", "NEUTRAL", "NEGATIVE"]

    assert forks.call(f"{FORK}:matched_columns", labels, classes) == columns


def test_any_change_to_the_trainer_changes_the_caches_keys(tmp_path):
    package = Path(hubtune.__file__).parent
    shutil.copytree(package, tmp_path / "hubtune", ignore=shutil.ignore_patterns("__pycache__"))
    (module := tmp_path / "hubtune/trainer/__init__.py").parent.mkdir(exist_ok=True)
    script = "from hubtune.fingerprint import code_fingerprint as f; print(f())"

    def fingerprint(source):
        module.write_text(json.dumps(source))
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    assert fingerprint("one") == fingerprint("one") != fingerprint("two")
