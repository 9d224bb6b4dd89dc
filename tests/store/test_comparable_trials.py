import pytest

from hubtune.errors import ErrorInfo, Refusal
from hubtune.reports import DataReport, Resolved
from hubtune.search.comparable import check_alike, dooms_all
from tests.support.scripted_trainer import PLAN
from tests.support.sweeps import RATE


@pytest.mark.parametrize(
    ("code", "param", "searched", "doomed"),
    [
        ("model_not_found", "model", RATE, True),
        ("model_not_found", "model", "model", False),
        ("dataset_not_found", "dataset", "model", True),
        ("too_many_skipped", "dataset", "hyperparameters.max_length", False),
        ("invalid_hyperparameter", "hyperparameters.lora_rank", RATE, True),
        ("invalid_hyperparameter", "hyperparameters.lora_rank", "model", False),
    ],
)
def test_which_refusals_every_trial_would_get(code, param, searched, doomed):
    assert dooms_all(ErrorInfo(code=code, message="No.", param=param), [searched]) is doomed


def test_a_trial_with_another_task_or_other_examples_is_refused():
    plan, data = Resolved(**PLAN), DataReport(train=8, validation=2)
    check_alike(plan, data, plan, DataReport(train=7, validation=2))
    with pytest.raises(Refusal, match="text_to_text"):
        check_alike(plan, data, Resolved(**PLAN | {"task": "text_to_text"}), data)
    with pytest.raises(Refusal, match="validation examples"):
        check_alike(plan, data, plan, DataReport(train=8, validation=1))
