import json

import pytest

from hubtune.events import Finished, Validated
from hubtune.reports import Evaluation

IN_FORK = "tests.trainer.language_in_fork"


@pytest.mark.parametrize(
    ("model", "task"),
    [
        pytest.param("seq2seq_preset", "Seq2SeqLM", marks=pytest.mark.full),
        ("causal_preset", "CausalLM"),
    ],
)
def test_padded_batches_and_the_cache_match_one_example_at_a_time(
    trainers, forks, tiny_models, tiny_data, model, task
):
    folder = getattr(tiny_models, model)
    examples = trainers.validate(folder, tiny_data.targets).order.examples_dir

    found = forks.call(f"{IN_FORK}:compare", folder, examples, task, 4)

    assert found["losses"][1] == pytest.approx(found["losses"][0], abs=1e-5)
    assert found["ids"][1] == found["ids"][0]


def test_rouge_l_is_the_f1_of_the_longest_common_subsequence(forks):
    cases = {
        ("The cat sat.", ("the CAT, sat",)): 1,
        ("a b c d", ("a x c",)): 2 * 2 / 7,
        ("a b", ("b a", "x", "a b c")): 2 * 2 / 5,
        ("", ("a",)): 0,
        ("दिन", ("दान",)): 0,
        ("привет мир", ("Привет",)): 2 / 3,
        ("你好世界", ("世界",)): 2 * 2 / 6,
    }
    assert forks.call(f"{IN_FORK}:rouge_l", [*cases]) == pytest.approx([*cases.values()])


def test_cut_rows_are_counted(trainers, tiny_models, tmp_path):
    for name, word, count in (("train", "rain ", 20), ("validation", "snow ", 2)):
        rows = (f"{word * (1 + at)},{'sun ' * (1 + at % 4)}" for at in range(count))
        (tmp_path / f"{name}.csv").write_text("\n".join(["body,title", *rows]))

    run = trainers.validate(tiny_models.seq2seq_preset, tmp_path, max_length=8, max_target_length=3)

    data = run.last(Validated).data
    assert data.truncated == {"source": 12, "target": 5}
    assert any(each.startswith("12 of 20 training rows") for each in data.warnings)


@pytest.mark.parametrize(
    ("settings", "param"),
    [
        ({"max_length": 40}, "max_length"),
        ({"max_target_length": 60}, "max_target_length"),
        ({"fine_tune": False}, "fine_tune"),
        ({"best_metric": "accuracy"}, "best_metric"),
    ],
)
def test_a_refusal_names_the_setting(trainers, tiny_models, tiny_data, settings, param):
    error = trainers.validate(tiny_models.causal_preset, tiny_data.targets, **settings).error
    assert (error.code, error.param) == ("invalid_hyperparameter", f"hyperparameters.{param}")


@pytest.mark.full
def test_a_model_learns_to_write_and_its_samples_show_it(trainers, tiny_models, tmp_path):
    pairs = {"rain": "cloud wind", "bread": "soup", "goal": "team race ball"}
    rows = [{"prompt": source, "completion": target} for source, target in pairs.items()]
    for name, times in (("train", 8), ("validation", 1)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows * times)))
    validated = trainers.validate(
        tiny_models.causal_preset, tmp_path, epochs=40, learning_rate=0.02, dropout=0
    )

    run = trainers.train(validated)

    assert run.result.metrics["rouge_l"] == 1
    file = run.last(Finished).artifacts["evaluation.json"]
    samples = Evaluation.model_validate_json(file.read_bytes()).texts
    assert {each.source: each.prediction for each in samples} == pairs
