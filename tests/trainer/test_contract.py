"""What every task must do. A new one gets a line in `CASES`."""

import base64
import functools
import tarfile
from typing import NamedTuple, get_args

import numpy as np
import pytest

from hubtune.events import Checkpointed, Finished, Predicted
from hubtune.orders import PredictOrder, PredictRequest
from hubtune.spec import TaskName
from hubtune.trainer.data.examples import Split
from tests.support.trainers import Run

# SGD, because Adam hides a gradient that is scaled wrongly. Batches of 7 divide unevenly.
SETTINGS = {"epochs": 2, "batch_size": 7, "optimizer": "sgd", "checkpoint_every_steps": 3}


class Case(NamedTuple):
    task: str
    model: str
    data: str
    settings: dict
    metrics: set


CLASSIFIER = (
    {"head_epochs": 0, "learning_rate": 0.05},
    {"loss", "accuracy", "balanced_accuracy", "macro_f1"},
)
WRITER = {"loss", "rouge_l"}
CASES = {
    "images": Case("image_classification", "image_saved_model", "images", *CLASSIFIER),
    "texts": Case("text_classification", "text_preset", "texts", *CLASSIFIER),
    "encoder": Case("text_classification", "hub_mpnet", "texts", *CLASSIFIER),
    "convnext": Case("image_classification", "hub_convnext", "images", *CLASSIFIER),
    "t5": Case("text_to_text", "hub_flan", "targets", {"learning_rate": 0.03}, WRITER),
    "chat": Case(
        "text_to_text", "hub_llama", "targets", {"learning_rate": 0.3, "lora_rank": 2}, WRITER
    ),
    "seq2seq": Case("text_to_text", "seq2seq_preset", "targets", {"learning_rate": 0.03}, WRITER),
    "causal": Case(
        "text_to_text", "causal_preset", "targets", {"learning_rate": 0.3, "lora_rank": 2}, WRITER
    ),
    "boxes": Case(
        "object_detection",
        "pyramid_preset",
        "boxes",
        {"learning_rate": 1e-3, "image_size": 96, "epochs": 3},
        {"loss", "map50", "map"},
    ),
}


def every_case(*quick):
    """The classifiers have quick tests of their own."""
    cases = [pytest.param(name, marks=[pytest.mark.full] * (name not in quick)) for name in CASES]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture(scope="module")
def on_one_device(trainers, tiny_models, tiny_data):
    @functools.cache
    def make(name):
        case = CASES[name]
        model, data = getattr(tiny_models, case.model), getattr(tiny_data, case.data)
        validated = trainers.validate(model, data, **SETTINGS | case.settings)
        return validated, trainers.train(validated)

    return make


def assert_same_training(run, expected):
    for key, value in expected.arrays().items():
        np.testing.assert_allclose(run.arrays()[key], value, atol=1e-5, rtol=1e-5, err_msg=key)
    assert run.losses == pytest.approx(expected.losses[-len(run.losses) :], rel=1e-5, abs=1e-5)
    last = run.last(Checkpointed).metrics
    assert last == pytest.approx(expected.last(Checkpointed).metrics, rel=1e-5, abs=1e-5)


def test_every_task_has_a_case():
    assert {case.task for case in CASES.values()} == set(get_args(TaskName))


@every_case("t5", "causal", "boxes")
def test_the_task_is_inferred_learns_and_exports_its_best_weights(on_one_device, name):
    _, run = on_one_device(name)

    assert run.resolved.task == CASES[name].task
    assert run.result.metrics.keys() == CASES[name].metrics
    losses = [value for _, value in run.series("validation", "loss")]
    assert losses[-1] < losses[0]
    for metric, value in run.result.metrics.items():
        in_training = dict(run.series("validation", metric))[run.result.best_step]
        assert value == pytest.approx(in_training, abs=1e-4)
    assert run.result.warnings == []
    artifacts = run.last(Finished).artifacts
    assert {"model_card.md", "evaluation.json", "weights.safetensors"} < artifacts.keys()


@every_case("causal", "boxes")
def test_three_devices_give_the_same_result(trainers, on_one_device, name):
    validated, expected = on_one_device(name)
    run = trainers.train(validated, export=False, devices=3, changes={"accumulation_steps": 2})
    assert_same_training(run, expected)


@every_case("t5")
def test_two_hosts_give_the_same_result(trainers, on_one_device, name):
    validated, expected = on_one_device(name)
    assert_same_training(trainers.train(validated, export=False, members=2), expected)


@every_case("boxes")
def test_resuming_gives_the_same_result(trainers, on_one_device, name):
    validated, expected = on_one_device(name)
    [path] = [event.path for event in expected.all(Checkpointed) if event.step == 3]

    run = trainers.train(validated, export=False, checkpoint=path)

    assert run.series()[0][0] == 4
    assert_same_training(run, expected)


@every_case()
def test_parameter_servers_learn_too(trainers, on_one_device, name):
    validated, expected = on_one_device(name)

    run = trainers.train(validated, strategy="parameter_server", members=2)

    assert [step for step, _ in run.series()] == [step for step, _ in expected.series()]
    assert run.losses[0] == pytest.approx(expected.losses[0], rel=0.2)
    losses = [value for _, value in run.series("validation", "loss")]
    assert losses[-1] < losses[0]
    assert run.result.warnings == []


@every_case("t5", "causal", "boxes")
def test_the_download_answers_as_predict_does(on_one_device, forks, name, tmp_path):
    _, run = on_one_device(name)
    with tarfile.open(run.last(Finished).artifacts["saved_model.tar.gz"]) as archive:
        archive.extractall(tmp_path, filter="data")
    encoded = [
        base64.b64encode(each).decode()
        for each in Split(run.order.examples_dir / "validation").read("input", range(4))
    ]
    (tmp_path / "inputs").write_text("\n".join(encoded))

    with Run(forks.command, PredictOrder()) as predictor:
        instances = [{"b64": each} for each in encoded]
        predictor.send(PredictRequest(id="1", saved_model_dir=run.saved_model, instances=instances))
        answer = predictor.read_until(lambda event: isinstance(event, Predicted))
    alone = forks.call("tests.trainer.in_fork:serve_one_by_one", tmp_path, tmp_path / "inputs")

    assert answer.error is None
    for prediction, served in zip(answer.predictions, alone, strict=True):
        if "text" in prediction:
            assert prediction == served
        elif "label" in prediction:
            assert prediction["label"] == served["label"]
            assert [*prediction["scores"].values()] == pytest.approx(served["scores"], abs=1e-5)
        else:
            found, count = prediction["boxes"], served["count"]
            assert [each["label"] for each in found] == served["labels"][:count]
            for key, served_key in (("score", "scores"), ("box", "boxes")):
                values = np.ravel([each[key] for each in found])
                np.testing.assert_allclose(values, np.ravel(served[served_key][:count]), atol=1e-3)
    assert any(any(each.values()) for each in answer.predictions)
