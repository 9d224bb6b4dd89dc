"""`speedup`: the search for a faster architecture, the cut, and the smaller export."""

import functools
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from hubtune.events import Checkpointed, Finished, Reached, Validated
from hubtune.orders import JOB_WEIGHTS, TUNED_WEIGHTS
from hubtune.reports import Resolved
from tests.support.labelled_data import LabelledData

IN_FORK = "tests.trainer.speedup_in_fork"
SETTINGS = {"epochs": 2, "batch_size": 7, "optimizer": "sgd", "ema_decay": 0.9}
SETTINGS |= {"learning_rate": 0.004, "checkpoint_every_steps": 1}
CASES = {
    "texts": ("hub_mpnet", "texts", {"head_epochs": 1}, ["keras"]),
    "images": ("pyramid_preset", "images", {"head_epochs": 0}, ["keras", "tflite"]),
    "pairs": ("hub_deberta", "scored_pairs", {"head_epochs": 0}, []),
    "entities": ("hub_bert", "entities", {}, []),
    "passages": ("hub_modernbert", "passages", {}, []),
    "tables": ("hub_bert", "table_questions", {}, []),
}


def every_case(*quick):
    cases = [pytest.param(name, marks=[pytest.mark.full] * (name not in quick)) for name in CASES]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture(scope="module")
def searched(trainers, forks, tiny_models, tiny_data, fixtures_root):
    labelled = LabelledData(fixtures_root / "speedup")

    @functools.cache
    def make(name):
        model, data, settings, exports = CASES[name]
        model = getattr(tiny_models, model)
        data = getattr(tiny_data, data, None) or getattr(labelled, data)
        spec = {"exports": exports, "test_dataset": 0.1}
        validated = trainers.validate(model, data, spec=spec, **SETTINGS | settings)
        plan = forks.call(
            f"{IN_FORK}:planned", validated.resolved.model_dump(mode="json"), model, 2
        )
        validated.last(Validated).resolved = Resolved.model_validate(plan)
        return validated, trainers.train(validated)

    return make


@pytest.mark.parametrize(
    "name",
    [
        *(f"hub_{each}" for each in ("bert", "mpnet", "deberta", "modernbert")),
        *("hub_resnet", "hub_convnext", "pyramid_preset", "bottleneck_preset"),
    ],
)
def test_the_cut_model_answers_as_the_gated_one(forks, tiny_models, name):
    found = forks.call(f"{IN_FORK}:gated_and_cut", getattr(tiny_models, name))

    assert found["branches"] == 4
    np.testing.assert_allclose(found["cut"], found["gated"], atol=1e-5, rtol=1e-5)
    assert not np.allclose(found["cut"], found["uncut"], rtol=1e-2)
    assert found["sizes"][1] < found["sizes"][0]
    assert found["is_tracked"]
    assert not found["can_be_cut_again"]


def test_any_scores_choose_nested_slices_that_just_fit(forks):
    for found in forks.call(f"{IN_FORK}:random_choices", 60):
        assert all(each == sorted(each, reverse=True) for each in found["on"])
        assert found["said"] == pytest.approx(found["takes"], rel=1e-5)
        assert found["takes"] <= found["allowed"]
        assert found["takes"] + found["dearest"] > min(found["allowed"], found["uncut"])
        # The price of time reaches the slices that are on, and the next one of each branch.
        felt = [each for own in found["on"] for each in [1, *own[:-1]]]
        assert (np.sign(found["gradients"]) == felt).all()


def test_units_are_sorted_by_importance(forks):
    found = forks.call(f"{IN_FORK}:ranked", [1, 0, 9, 3])

    assert list(found["slices"]) == [2, 3, 0, 1]
    assert (np.diff(found["scores"]) < 0).all()


def test_importance_is_measured_in_the_distance_to_the_teacher(forks):
    exact, estimate = forks.call(f"{IN_FORK}:distance_and_its_estimate", 20_000)
    assert estimate == pytest.approx(exact, rel=0.05)


@every_case("texts")
def test_the_export_is_cut_to_the_target_and_scored_beside_the_uncut(searched, name):
    _, run = searched(name)
    found, table = run.result.architecture, run.resolved.latency
    *_, tune, search, _ = run.resolved.phases
    losses = dict(run.series("validation", "loss"))
    as_cut = run.all(Checkpointed)[search.last_step]

    takes = table.fixed_milliseconds + sum(
        line.milliseconds[line.widths.index(branch.kept)]
        for line, branch in zip(table.branches, found.branches, strict=True)
    )
    assert 2 <= table.uncut_milliseconds / takes < 4
    assert found.after.parameters < found.before.parameters
    assert found.speedup == found.before.milliseconds / found.after.milliseconds
    assert found.after.metrics == run.result.metrics
    assert found.before.test_metrics.keys() == found.after.test_metrics.keys()
    uncut = [loss for step, loss in losses.items() if step <= tune.last_step]
    assert min(abs(np.subtract(uncut, found.before.metrics["loss"]))) < 1e-4
    assert as_cut.metrics["loss"] == pytest.approx(losses[search.last_step], abs=1e-4)
    assert run.result.metrics["loss"] == pytest.approx(losses[run.result.best_step], abs=1e-4)
    assert run.result.best_step >= search.last_step
    assert [each for each in run.result.warnings if "times as fast" not in each] == []
    assert "## Architecture" in run.last(Finished).artifacts["model_card.md"].read_text()


@every_case("texts")
def test_the_search_learns_its_scores(searched, name):
    _, run = searched(name)
    saved = [each.path for each in run.all(Checkpointed) if each.phase == "search"]
    first, last = (load_file(each)["weights/search/scores"] for each in (saved[0], saved[-1]))
    assert np.abs(last - first).max() > 1e-4


def assert_same_training(run, expected):
    assert run.arrays().keys() == expected.arrays().keys()
    for key, value in expected.arrays().items():
        np.testing.assert_allclose(run.arrays()[key], value, atol=1e-4, rtol=1e-4, err_msg=key)
    assert run.losses == pytest.approx(expected.losses[-len(run.losses) :], rel=1e-4, abs=1e-4)


def checkpoint_of(run, phase, number):
    return [each.path for each in run.all(Checkpointed) if each.phase == phase][number]


@every_case()
def test_three_devices_search_alike(trainers, searched, name):
    validated, expected = searched(name)
    start = checkpoint_of(expected, "tune", -1)

    run = trainers.train(
        validated, export=False, checkpoint=start, devices=3, changes={"accumulation_steps": 2}
    )

    assert_same_training(run, expected)


@pytest.mark.parametrize(
    ("phase", "number"),
    [
        ("search", 1),
        *(pytest.param(*at, marks=pytest.mark.full) for at in (("search", -1), ("recover", 1))),
    ],
)
def test_a_resumed_search_ends_alike(trainers, searched, phase, number):
    validated, expected = searched("texts")

    run = trainers.train(validated, checkpoint=checkpoint_of(expected, phase, number), stop_at=1)

    assert_same_training(run, expected)
    assert run.last(Reached).metrics == pytest.approx(expected.result.metrics, abs=1e-4)
    assert run.last(Reached).replicates


@pytest.mark.full
def test_two_hosts_search_alike(trainers, searched):
    validated, expected = searched("texts")
    assert_same_training(trainers.train(validated, export=False, members=2), expected)


@pytest.mark.full
@pytest.mark.parametrize(
    "how",
    [
        {"strategy": "parameter_server", "members": 2},
        {"changes": {"precision": "mixed_float16", "precision_follows_gpus": False}},
    ],
)
def test_it_runs_on_parameter_servers_and_in_mixed_precision(trainers, searched, how):
    found = trainers.train(searched("texts")[0], **how).result.architecture
    assert found.after.parameters < found.before.parameters


@pytest.mark.full
@pytest.mark.parametrize("name", ["texts", "images"])
def test_a_later_job_starts_from_the_cut_model(trainers, searched, name, tmp_path):
    validated, first = searched(name)
    model = shutil.copytree(validated.order.inputs.model, tmp_path / "model")
    shutil.copy(first.last(Finished).artifacts[JOB_WEIGHTS], model / TUNED_WEIGHTS)
    data = validated.order.inputs.dataset

    again = trainers.validate(model, data, speedup=1.5)
    later = trainers.train(trainers.validate(model, data, head_epochs=0, epochs=1))

    assert "cut already" in again.error.message
    weights = [load_file(run.last(Finished).artifacts[JOB_WEIGHTS]) for run in (first, later)]
    before, after = ({name: each.shape for name, each in own.items()} for own in weights)
    assert after == before


def test_a_target_out_of_reach_is_refused_with_the_most_that_can(trainers, tiny_models, tiny_data):
    error = trainers.validate(tiny_models.pyramid_preset, tiny_data.images, speedup=100).error

    assert error.param == "hyperparameters.speedup"
    assert "100 times as fast. The most is " in error.message


@pytest.mark.full
@pytest.mark.parametrize("data", ["texts", "entities", "passages", "table_questions"])
def test_every_text_task_can_be_timed(trainers, tiny_models, tiny_data, fixtures_root, data):
    data = getattr(tiny_data, data, None) or getattr(LabelledData(fixtures_root / "timed"), data)
    assert "The most is" in trainers.validate(tiny_models.hub_bert, data, speedup=100).error.message


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("image_saved_model", {}, "finds no blocks"),
        ("hub_resnet", {"fine_tune": False}, "`fine_tune` is false"),
    ],
)
def test_a_model_that_cannot_be_cut_is_refused(
    trainers, tiny_models, tiny_data, model, settings, cause
):
    run = trainers.validate(getattr(tiny_models, model), tiny_data.images, speedup=2, **settings)
    assert (run.error.param, cause in run.error.message) == ("hyperparameters.speedup", True)
