import json

import numpy as np
import pytest

from hubtune.events import Finished
from hubtune.reports import Evaluation

IN_FORK = "tests.trainer.detection_in_fork"


@pytest.fixture(scope="module")
def validated(trainers, tiny_models, tiny_data):
    return trainers.validate(tiny_models.detector_preset, tiny_data.boxes, image_size=96)


def test_boxes_follow_the_zoom_and_the_flip(forks):
    moved, seen = map(np.array, forks.call(f"{IN_FORK}:augmented_boxes", 40))
    np.testing.assert_allclose(moved, seen, atol=1.5)
    assert np.ptp(moved[:, 0]) > 20


def test_the_targets_decode_to_the_boxes(forks):
    large, tiny, nothing = [0.1, 0.2, 0.5, 0.9, 1, 0], [0.7, 0.1, 0.75, 0.2, 0, 0], [0] * 6
    truth = [[large, tiny], [nothing, nothing], [[*large[:5], 1], nothing]]

    losses, found = forks.call(f"{IN_FORK}:perfect_outputs", truth)

    assert [loss for loss, _ in losses] == pytest.approx([0, 0, 0], abs=1e-4)
    assert [positives > 0 for _, positives in losses] == [True, False, False]
    np.testing.assert_allclose(np.array(sorted(found[0]))[:, :5], [large[:5], tiny[:5]], atol=1e-5)
    assert found[1:] == [[], []]


def test_average_precision_falls_with_the_overlap(forks, validated):
    # A shift of a fifth leaves an overlap of 2/3, which passes four of COCO's ten thresholds.
    scores = forks.call(
        f"{IN_FORK}:scores_of_shifted_truth", validated.order.examples_dir, [0, 0.2, 0.4]
    )
    np.testing.assert_allclose(
        [(each["map50"], each["map"]) for each in scores], [(1, 1), (1, 0.4), (0, 0)], atol=1e-6
    )


def test_a_detector_preset_keeps_its_pyramid_box_head_and_anchors(forks, validated):
    outputs, anchors = forks.call(
        f"{IN_FORK}:gaps_from_preset", validated.order.inputs.model, validated.resolved.model_dump()
    )
    assert validated.resolved.input_shape == (64, 96)
    assert outputs < 1e-5
    assert anchors < 0.05  # KerasHub rounds them to whole pixels.


@pytest.mark.parametrize(
    ("model", "code"),
    [("sealed_detector", "not_tunable"), ("image_saved_model", "unsupported_architecture")],
)
def test_a_model_that_cannot_learn_boxes_names_one_that_can(
    trainers, tiny_models, tiny_data, model, code
):
    error = trainers.validate(getattr(tiny_models, model), tiny_data.boxes).error
    assert (error.code, error.param) == (code, "model")
    assert "hf://timm/resnet18.a1_in1k" in error.hint


def test_another_detector_architecture_names_one_that_trains(trainers, tiny_data, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["DetrForObjectDetection"]}))
    error = trainers.validate(tmp_path, tiny_data.boxes).error
    assert "only RetinaNet" in error.message
    assert "hf://timm/resnet18.a1_in1k" in error.hint


@pytest.mark.full
# The detector preset's heads are random and have no norm, so they start far from the boxes.
@pytest.mark.parametrize(("model", "epochs"), [("pyramid_preset", 40), ("detector_preset", 120)])
def test_a_detector_learns_through_both_phases(trainers, tiny_models, tiny_data, model, epochs):
    validated = trainers.validate(
        getattr(tiny_models, model),
        tiny_data.boxes,
        image_size=96,
        head_epochs=2,
        epochs=epochs,
        learning_rate=3e-4,
    )

    run = trainers.train(validated)

    assert [phase.name for phase in run.resolved.phases] == ["head", "tune"]
    assert run.result.metrics["map50"] > 0.8
    file = run.last(Finished).artifacts["evaluation.json"]
    samples = Evaluation.model_validate_json(file.read_bytes()).images
    for sample in filter(lambda each: len(each.labelled) == 1, samples):
        np.testing.assert_allclose(sample.predicted[0].box, sample.labelled[0].box, atol=6)
