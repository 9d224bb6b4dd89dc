"""Several labels and numbers, from the data to the export, judged by scikit-learn and SciPy."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from hubtune.events import Finished, Validated
from hubtune.orders import JOB_WEIGHTS, TUNED_WEIGHTS
from hubtune.trainer.data.examples import Split
from hubtune.trainer.data.labelled.truths import labels_of, values_of
from tests.support.labelled_data import LabelledData, write_rows
from tests.trainer.test_contract import predicted

IN_FORK = "tests.trainer.targets_in_fork"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return LabelledData(tmp_path_factory.mktemp("labelled"))


def validation_of(run):
    """The split, and its examples as instances."""
    split = Split(run.order.examples_dir / "validation")
    fields = filter(split.has, ("input", "input_pair"))
    texts = [[*map(bytes.decode, split.read(name, range(len(split))))] for name in fields]
    return split, [*map(list, zip(*texts, strict=True))] if texts[1:] else texts[0]


def evaluation_of(run):
    return json.loads(run.last(Finished).artifacts["evaluation.json"].read_text())


def test_several_labels_are_scored_as_scikit_learn_does(trainers, tiny_models, data, forks):
    asked = {"fine_tune": False, "head_epochs": 3, "spec": {"validation_dataset": 0.5}}
    run = trainers.train(
        trainers.validate(tiny_models.text_saved_model, data.tagged_texts, **asked)
    )
    split, texts = validation_of(run)
    [answer], per_class = predicted(forks, run, texts), run.result.per_class

    truths = labels_of(split, 3).toarray()
    chosen = np.array([[name in one["labels"] for name in per_class] for one in answer.predictions])
    scores = np.array([[*one["scores"].values()] for one in answer.predictions])
    thresholds = [each.threshold for each in per_class.values()]
    assert run.resolved.multi_label
    assert (chosen == (scores >= thresholds)).all()
    assert (chosen != (scores >= 0.5)).any()
    assert run.result.metrics == pytest.approx(
        {
            "macro_f1": metrics.f1_score(truths, chosen, average="macro"),
            "micro_f1": metrics.f1_score(truths, chosen, average="micro"),
            "loss": sum(map(metrics.log_loss, truths.T, scores.T)),
        },
        rel=1e-5,
    )
    ours = [(one.precision, one.recall, one.f1, one.support) for one in per_class.values()]
    np.testing.assert_allclose(
        np.transpose(ours), metrics.precision_recall_fscore_support(truths, chosen)
    )
    wrong = {texts[at] for at in np.flatnonzero((chosen != truths).any(axis=1))}
    assert {each["texts"][0] for each in evaluation_of(run)["label_mistakes"]} == wrong != set()


def test_thresholds_hold_up_on_new_examples(forks):
    ours, best_seen, half = forks.call(f"{IN_FORK}:f1_on_new_examples", -7, 0)
    assert ours > max(best_seen, half) + 0.02
    # With many examples of a label, a model that is too sure is put right.
    ours, best_seen, half = forks.call(f"{IN_FORK}:f1_on_new_examples", -3, 3)
    assert ours > half + 0.05


def test_a_pair_starts_as_its_cosine_and_is_scored_as_scipy_does(
    trainers, tiny_models, data, forks
):
    model = tiny_models.text_saved_model
    run = trainers.train(trainers.validate(model, data.scored_pairs, epochs=2))
    split, pairs = validation_of(run)
    [answer] = predicted(forks, run, pairs)

    truths, values = values_of(split), np.array([one["value"] for one in answer.predictions])
    cosines = forks.call(f"{IN_FORK}:cosines", model, pairs)
    before, after = run.result.metrics_before, run.result.metrics
    assert (run.resolved.task, run.resolved.pairing) == ("text_regression", "cosine")
    assert before["pearson"] == pytest.approx(stats.pearsonr(truths, cosines)[0], abs=1e-4)
    assert before["rmse"] < truths.std()
    assert after["spearman"] >= before["spearman"]
    assert after["rmse"] == pytest.approx(metrics.root_mean_squared_error(truths, values), rel=1e-5)
    assert after["mae"] == pytest.approx(metrics.mean_absolute_error(truths, values), rel=1e-5)
    assert after["pearson"] == pytest.approx(stats.pearsonr(truths, values)[0], abs=1e-5)
    evaluation = evaluation_of(run)
    plotted = np.transpose(evaluation["points"])
    np.testing.assert_allclose(plotted, [truths, values], atol=1e-4)
    assert after["spearman"] == pytest.approx(stats.spearmanr(*plotted)[0])
    assert evaluation["largest_errors"][0]["texts"] == pairs[np.abs(values - truths).argmax()]


def test_a_constant_prediction_has_correlations_that_json_can_hold(forks):
    found = forks.call(f"{IN_FORK}:metrics_of_a_constant")
    assert (found["pearson"], found["spearman"]) == (0, 0)


@pytest.mark.full
def test_the_model_and_the_data_decide_how_a_pair_is_read(trainers, tiny_models, data, tmp_path):
    assert trainers.validate(tiny_models.hub_bert, data.scored_pairs).resolved.pairing is None

    embedder = shutil.copytree(tiny_models.hub_bert, tmp_path / "model")
    (embedder / "1_Pooling").mkdir()
    (embedder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    rows = [
        (
            f"{'soup ' * (n % 5)}{'the ' * (5 - n % 5)}",
            f"{'rain ' * (n // 5 + 1)}",
            n % 5 % 2 + n / 999,
        )
        for n in range(60)
    ]
    table = write_rows(tmp_path / "d.csv", [("text1", "text2", "score"), *rows])
    run = trainers.train(
        trainers.validate(embedder, table, epochs=1, best_metric="rmse"), devices=2
    )

    assert run.resolved.pairing == "cosine+vectors"
    assert run.result.metrics["rmse"] < run.result.metrics_before["rmse"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("model", "name", "exports"),
    [
        ("image_preset", "tagged_images", ["keras", "tflite"]),
        ("image_preset", "measured_images", ["keras", "tflite"]),
        ("hub_bert", "priced_texts", ["keras"]),
    ],
)
def test_every_format_agrees_and_a_later_job_keeps_the_head(
    trainers, tiny_models, data, tmp_path, model, name, exports
):
    model, dataset = getattr(tiny_models, model), getattr(data, name)
    run = trainers.train(
        trainers.validate(model, dataset, fine_tune=False, spec={"exports": exports})
    )
    assert run.result.warnings == []
    assert {f"model.{each}" for each in exports} < run.last(Finished).artifacts.keys()

    tuned = shutil.copytree(model, tmp_path / "model")
    shutil.copy(run.last(Finished).artifacts[JOB_WEIGHTS], tuned / TUNED_WEIGHTS)
    later = trainers.validate(tuned, dataset, fine_tune=False, epochs=1, learning_rate=1e-9)
    [(_, loss)] = trainers.train(later, export=False).series("validation")
    assert loss == pytest.approx(run.result.metrics["loss"], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "asked", "param"),
    [
        ("tagged_texts", {"margin": 1}, "hyperparameters.margin"),
        ("priced_texts", {"best_metric": "accuracy"}, "hyperparameters.best_metric"),
        ("priced_texts", {"spec": {"task": "text_regression", "multi_label": True}}, "multi_label"),
        (
            "tagged_texts",
            {"spec": {"task": "text_classification", "decimal_mark": ","}},
            "decimal_mark",
        ),
    ],
)
def test_what_the_target_cannot_use_is_refused(trainers, tiny_models, data, name, asked, param):
    run = trainers.validate(tiny_models.text_saved_model, getattr(data, name), **asked)
    assert run.error.param == param


def test_a_number_is_inferred_with_its_own_metrics(trainers, tiny_models, data):
    run = trainers.validate(tiny_models.text_saved_model, data.priced_texts, best_metric="mae")

    assert (run.resolved.task, run.resolved.best_metric) == ("text_regression", "mae")
    assert 1000 < run.last(Validated).data.values.mean < 3000
