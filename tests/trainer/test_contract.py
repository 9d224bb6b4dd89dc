"""What every task must do. A new one gets a line in `CASES`."""

import base64
import functools
import json
import tarfile
from typing import NamedTuple, get_args

import numpy as np
import pytest

from hubtune.events import BatchRead, BatchScored, Checkpointed, Finished, Predicted, Validated
from hubtune.orders import PredictOrder, PredictRequest
from hubtune.reports import Evaluation
from hubtune.spec import TaskName
from hubtune.trainer.data.examples import Split
from tests.support.hard_texts import hard_texts
from tests.support.labelled_data import LabelledData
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
SEVERAL = {"loss", "macro_f1", "micro_f1"}
NUMBER = {"loss", "rmse", "mae", "pearson", "spearman"}
GENTLE = {"head_epochs": 0, "learning_rate": 0.01}
WRITER = {"loss", "rouge_l"}
LABELLERS = ("passages", "tables", "entities")
CASES = {
    "images": Case("image_classification", "image_saved_model", "images", *CLASSIFIER),
    "texts": Case("text_classification", "text_preset", "texts", *CLASSIFIER),
    "encoder": Case("text_classification", "hub_mpnet", "texts", *CLASSIFIER),
    "convnext": Case("image_classification", "hub_convnext", "images", *CLASSIFIER),
    "tagged_texts": Case(
        "text_classification", "text_saved_model", "tagged_texts", CLASSIFIER[0], SEVERAL
    ),
    "tagged_images": Case(
        "image_classification", "image_saved_model", "tagged_images", CLASSIFIER[0], SEVERAL
    ),
    "priced_texts": Case("text_regression", "hub_bert", "priced_texts", GENTLE, NUMBER),
    "scored_pairs": Case("text_regression", "text_saved_model", "scored_pairs", GENTLE, NUMBER),
    "measured_images": Case(
        "image_regression", "image_saved_model", "measured_images", GENTLE, NUMBER
    ),
    "t5": Case("text_to_text", "hub_flan", "targets", {"learning_rate": 0.03}, WRITER),
    "chat": Case(
        "text_to_text", "hub_llama", "targets", {"learning_rate": 0.3, "lora_rank": 2}, WRITER
    ),
    "messages": Case("text_to_text", "hub_llama", "chats", {"learning_rate": 0.3}, WRITER),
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
    "passages": Case(
        "question_answering",
        "hub_bert",
        "passages",
        {"learning_rate": 0.05},
        {"loss", "f1", "exact_match"},
    ),
    "tables": Case(
        "table_question_answering",
        "hub_bert",
        "table_questions",
        {"learning_rate": 0.01},
        {"loss", "accuracy"},
    ),
    "entities": Case(
        "token_classification",
        "hub_bert",
        "entities",
        {"learning_rate": 0.15, "epochs": 3},
        {"loss", "f1", "precision", "recall"},
    ),
}


def every_case(*quick, but=()):
    """The classifiers have quick tests of their own."""
    names = [name for name in CASES if name not in but]
    cases = [pytest.param(name, marks=[pytest.mark.full] * (name not in quick)) for name in names]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture(scope="module")
def on_one_device(trainers, tiny_models, tiny_data, fixtures_root):
    labelled = LabelledData(fixtures_root / "contract")

    @functools.cache
    def make(name):
        case = CASES[name]
        model, data = getattr(tiny_models, case.model), getattr(tiny_data, case.data, None)
        data = data or getattr(labelled, case.data)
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


@every_case("causal", "boxes", *LABELLERS)
def test_the_task_is_inferred_learns_and_exports_its_best_weights(on_one_device, name):
    _, run = on_one_device(name)

    assert run.resolved.task == CASES[name].task
    assert run.result.metrics.keys() == CASES[name].metrics
    losses = [value for _, value in run.series("validation", "loss")]
    assert losses[-1] < losses[0]
    for metric, value in run.result.metrics.items():
        in_training = dict(run.series("validation", metric))[run.result.best_step]
        assert value == pytest.approx(in_training, rel=1e-5, abs=1e-4)
    assert run.result.warnings == []
    artifacts = run.last(Finished).artifacts
    assert {"model_card.md", "evaluation.json", "weights.safetensors"} < artifacts.keys()
    replicates = Evaluation.model_validate_json(artifacts["evaluation.json"].read_text()).replicates
    assert replicates.count == len(Split(run.order.examples_dir / "validation"))
    assert replicates.metrics.keys() == CASES[name].metrics
    assert np.ptp(replicates.metrics["loss"]) > 0
    for metric, values in replicates.metrics.items():
        assert abs(np.mean(values) - run.result.metrics[metric]) <= np.ptp(values) + 1e-9


@every_case()
def test_three_devices_give_the_same_result(trainers, on_one_device, name):
    validated, expected = on_one_device(name)
    run = trainers.train(validated, export=False, devices=3, changes={"accumulation_steps": 2})
    assert_same_training(run, expected)


@every_case()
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


@every_case("boxes", *LABELLERS)
def test_a_batch_reads_every_example_and_gives_the_exports_metrics(
    on_one_device, trainers, forks, name
):
    validated, run = on_one_device(name)
    data = validated.last(Validated).data
    read = trainers.read(run.resolved, data.classes, validated.order.inputs.dataset)
    found = read.last(BatchRead).data
    assert found.rows == found.labelled == data.train + data.validation

    validation = run.order.examples_dir / "validation"
    forks.call("tests.trainer.in_fork:write_rows", read.order.model_dump_json(), validation)
    metrics = trainers.score(read, run.saved_model).last(BatchScored).result.metrics

    assert metrics | {"loss": run.result.metrics["loss"]} == pytest.approx(
        run.result.metrics, rel=1e-5, abs=1e-4
    )


def unpack_download(run, folder):
    with tarfile.open(run.last(Finished).artifacts["saved_model.tar.gz"]) as archive:
        archive.extractall(folder, filter="data")


def predicted(forks, run, *requests):
    """The reply to each list of instances."""
    with Run(forks.command, PredictOrder()) as predictor:
        for each in requests:
            predictor.send(PredictRequest(id="1", saved_model_dir=run.saved_model, instances=each))
            predictor.read_until(lambda event: isinstance(event, Predicted))
    return predictor.all(Predicted)


@every_case("causal", "boxes", but=(*LABELLERS, "scored_pairs"))
def test_the_download_answers_as_predict_does(on_one_device, forks, name, tmp_path):
    _, run = on_one_device(name)
    unpack_download(run, tmp_path)
    encoded = [
        base64.b64encode(each).decode()
        for each in Split(run.order.examples_dir / "validation").read("input", range(4))
    ]
    (tmp_path / "inputs").write_text("\n".join(encoded))
    instances = [{"b64": each} for each in encoded]
    if name == "messages":
        instances = [{"messages": json.loads(base64.b64decode(each))} for each in encoded]

    [answer] = predicted(forks, run, instances)
    alone = forks.call("tests.trainer.in_fork:serve_one_by_one", tmp_path, tmp_path / "inputs")

    assert answer.error is None
    for prediction, served in zip(answer.predictions, alone, strict=True):
        if "text" in prediction:
            assert prediction == served
        elif "label" in prediction:
            assert prediction["label"] == served["label"]
            assert [*prediction["scores"].values()] == pytest.approx(served["scores"], abs=1e-5)
        elif "labels" in prediction:
            assert sorted(prediction["labels"]) == [*filter(None, served["labels"])]
            assert [*prediction["scores"].values()] == pytest.approx(served["scores"], abs=1e-5)
        elif "value" in prediction:
            assert prediction["value"] == pytest.approx(served["value"], rel=1e-5)
        else:
            found, count = prediction["boxes"], served["count"]
            assert [each["label"] for each in found] == served["labels"][:count]
            for key, served_key in (("score", "scores"), ("box", "boxes")):
                values = np.ravel([each[key] for each in found])
                np.testing.assert_allclose(values, np.ravel(served[served_key][:count]), atol=1e-3)
    assert any(any(each.values()) for each in answer.predictions)


SERVE_NAMED = "tests.trainer.in_fork:serve_named"


def long_hard_texts():
    texts = hard_texts(0, 40)
    return [*texts, *(" soup rain ".join(texts[at : at + 9]) for at in range(0, 45, 9))]


def test_the_download_quotes_a_passage_by_its_characters(on_one_device, forks, tmp_path):
    _, run = on_one_device("passages")
    unpack_download(run, tmp_path)
    turns = [{"question": "the team", "answer": "good"}]
    instances = [
        {"question": "rice", "context": each, "history": turns} for each in long_hard_texts()
    ]
    wordy = {"question": "soup " * 40, "context": "the soup"}

    found, cut, misspelt = predicted(forks, run, instances, [wordy], [wordy | {"histroy": []}])
    alone = forks.call(
        SERVE_NAMED, tmp_path, [each | {"history": "the team good"} for each in instances]
    )

    spans = 0
    for instance, own, served in zip(instances, found.predictions, alone, strict=True):
        assert own["answer"] == served["answer"]
        assert own["score"] == pytest.approx(served["score"], abs=1e-5)
        if own["start"] is None:
            assert (own["answer"] in ("", "yes"), own["end"], served["start"]) == (True, None, -1)
        else:
            assert instance["context"][served["start"] : served["end"]] == own["answer"] != ""
            assert (own["start"], own["end"]) == (served["start"], served["end"])
            spans += 1
    assert spans > 10
    assert cut.predictions[0]["truncated"]
    assert "no use for 'histroy'" in misspelt.error.message


def test_the_download_quotes_entities_by_their_characters(on_one_device, forks, tmp_path):
    _, run = on_one_device("entities")
    unpack_download(run, tmp_path)
    texts = long_hard_texts()

    [found] = predicted(forks, run, texts)
    alone = forks.call(SERVE_NAMED, tmp_path, [{"inputs": each} for each in texts])

    for text, own, served in zip(texts, found.predictions, alone, strict=True):
        for key in ("label", "text", "start", "end"):
            assert [each[key] for each in own["entities"]] == served[f"{key}s"]
        assert served["texts"] == [
            text[a:b] for a, b in zip(served["starts"], served["ends"], strict=True)
        ]
    assert sum(each["count"] for each in alone) > 10


@pytest.mark.full
def test_the_download_picks_cells_as_predict_does(on_one_device, forks, tmp_path):
    _, run = on_one_device("tables")
    unpack_download(run, tmp_path)
    grid = [["rice", "goal"], ["soup 🙂", "12"], ["salt", ""], ["café", "7.5"]]
    asked = {"question": "and goal", "table": {"header": grid[0], "rows": grid[1:]}}
    first = asked | {"question": "salt"}

    [found] = predicted(
        forks,
        run,
        [
            first,
            *(
                asked | {"history": [turn]}
                for turn in (
                    {"question": "salt"},
                    {"question": "salt", "answer": "Salt"},
                    {"question": "salt", "cells": [[1, 0]]},
                )
            ),
        ],
    )
    own_first, after_own, after_text, after_cells = found.predictions
    previous = [[[row, column] in own_first["cells"] for column in range(2)] for row in range(3)]
    [served] = forks.call(SERVE_NAMED, tmp_path, [asked | {"table": grid, "previous": previous}])

    assert after_text == after_cells | {"score": pytest.approx(after_cells["score"])}
    assert after_own["cells"] == np.argwhere(served["cells"]).tolist()
    assert (after_own["answer"], after_own["aggregation"]) == (
        served["answer"],
        served["aggregation"],
    )
    assert after_own["score"] == pytest.approx(served["score"], abs=1e-5)
