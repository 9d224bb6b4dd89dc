"""Calibrated scores, coverage, intervals and suspect labels."""

import csv
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from hubtune.events import Checkpointed, Finished

IN_FORK = "tests.trainer.scores_in_fork"


def test_the_temperature_undoes_overconfidence_and_timidity(forks):
    factors = [0.3, 1, 4]
    for found in forks.call(f"{IN_FORK}:temperatures", factors):
        assert found == pytest.approx(factors, rel=0.06)


def test_a_few_right_answers_earn_less_confidence_than_many(forks):
    few, many = (forks.call(f"{IN_FORK}:score_after_right_answers", n) for n in (4, 1000))
    assert 0.73 < few < 0.9 < 0.98 < many


def test_the_calibration_error_is_scikit_learns(forks):
    found, theirs, top, right = forks.call(f"{IN_FORK}:confidence_beside_scikit_learn")
    assert found["calibration_error"] == pytest.approx(theirs)
    sure = [is_right for score, is_right in zip(top, right, strict=True) if score >= 0.9]
    wanted = {"threshold": 0.9, "answered": len(sure) / len(top), "right": np.mean(sure)}
    assert wanted in found["coverage"]


@pytest.mark.parametrize(
    "case", [("share", 0.5, 300), ("share", 0.97, 100), ("share", 0.8, 20), ("error", 2, 300)]
)
def test_intervals_hold_the_truth_nineteen_times_in_twenty(forks, case):
    assert 0.92 <= forks.call(f"{IN_FORK}:share_of_intervals_that_hold", *case) <= 0.99


def test_a_perfect_score_has_a_width_and_a_handful_of_examples_no_interval(forks):
    ours, wilson = forks.call(f"{IN_FORK}:intervals_of_all_right", 100)
    assert ours == pytest.approx(wilson, abs=0.005)
    assert forks.call(f"{IN_FORK}:intervals_of_all_right", 4)[0] is None


def test_a_mean_over_classes_is_as_unsure_as_its_rare_class_makes_it(forks):
    low, _ = forks.call(f"{IN_FORK}:intervals_of_all_right", 1000, [995, 5])[0]
    assert 0.75 < low < 0.85


@pytest.mark.parametrize(
    "case", [(10, 100, 16, 2, 2**21), (10, 100, 16, 2, 200), (2, 60, 200, 1, 2**21)]
)
def test_flipped_labels_come_first_with_their_true_class(forks, case):
    flipped, found = forks.call(f"{IN_FORK}:flips_found", *case)
    assert sorted(found[: len(flipped)]) == flipped
    assert len(found) <= len(flipped) + 2


def test_features_that_say_nothing_make_no_suspects(forks):
    assert forks.call(f"{IN_FORK}:flips_found", 5, 200, 16, 0, 2**21)[1] == []


def test_too_few_examples_give_no_verdict(forks):
    assert forks.call(f"{IN_FORK}:flips_found", 2, 2, 16, 2, 2**21)[1] is None


def suspects_of(run):
    with run.last(Finished).artifacts["suspect_labels.csv"].open(newline="") as file:
        return [*csv.DictReader(file)]


def test_a_misfiled_picture_is_shown_also_after_a_move_to_another_host(
    trainers, tiny_models, tiny_data, tmp_path
):
    shutil.copytree(tiny_data.images, folder := tmp_path / "photos")
    (folder / "red/0.png").rename(folder / "blue/=misfiled.png")
    validated = trainers.validate(tiny_models.image_saved_model, folder, fine_tune=False)
    first = trainers.train(validated)
    moved = trainers.train(validated, checkpoint=first.last(Checkpointed).path)

    [row] = suspects_of(first)
    assert row["image"].endswith("blue/=misfiled.png")
    assert (row["label"], row["suggested"], first.result.suspect_labels) == ("blue", "red", 1)
    assert suspects_of(moved) == [row]
    evaluation = json.loads(first.last(Finished).artifacts["evaluation.json"].read_text())
    assert [(x["predicted"], bool(x["thumbnail"])) for x in evaluation["suspects"]] == [
        ("red", True)
    ]


def test_a_text_job_is_calibrated_and_names_a_wrong_labels_line(trainers, tiny_models, tmp_path):
    random, topics = np.random.default_rng(0), {"weather": "rain", "food": "soup"}
    rows = [
        [f"{word} {word} {word} {number}", label]
        for number in random.permutation(60)
        for label, word in topics.items()
    ]
    rows[6] = ["=rain rain rain rain", "food"]
    with (path := tmp_path / "texts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *rows])
    validated = trainers.validate(
        tiny_models.text_saved_model, path, fine_tune=False, epochs=2, learning_rate=0.01
    )
    run = trainers.train(validated)

    first = suspects_of(run)[0]
    assert (first["item"], first["text"]) == ("texts.csv line 8", "'=rain rain rain rain")
    # So short a training leaves timid logits.
    assert load_file(run.last(Finished).artifacts["weights.safetensors"])["head/temperature"] < 0.7
    low, high = run.result.intervals["accuracy"]
    assert low < run.result.metrics["accuracy"] <= high <= 1
    card = run.last(Finished).artifacts["model_card.md"].read_text()
    assert f"calibration error is {run.result.confidence.calibration_error:.3f}" in card
    assert f"{low:.4g} to {high:.4g}" in card
