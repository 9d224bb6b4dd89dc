"""What the tasks give the paired test. `test_contract.py` checks that each one gives it."""

import numpy as np
import pytest

IN_FORK = "tests.trainer.replicates_in_fork"


def test_a_replicate_is_the_metric_without_one_group(forks, tmp_path):
    pairs = forks.call(f"{IN_FORK}:beside_outside_scorers", tmp_path)

    assert len(pairs) == 9
    for name, (ours, theirs) in pairs.items():
        np.testing.assert_allclose(ours, theirs, atol=1e-9, err_msg=name)


def test_groups_follow_what_the_examples_hold(forks, tmp_path):
    found = forks.call(f"{IN_FORK}:of_rearranged_examples", tmp_path)
    first = found.pop("first")

    same = [name for name, each in found.items() if each["examples"] == first["examples"]]
    assert same == ["shuffled", "renumbered"]
    for name in same:
        assert found[name]["metrics"]["loss"] == pytest.approx(first["metrics"]["loss"])


@pytest.mark.parametrize(("passages", "groups"), [(1, 0), (50, 40)])
def test_questions_on_one_passage_share_a_group(forks, tmp_path, passages, groups):
    found = forks.call(f"{IN_FORK}:left_out_passages", tmp_path, passages)

    assert len(found) == groups
    assert sorted(each for group in found for each in {*group}) == [*range(groups and passages)]


def test_other_tokens_or_another_sample_leave_only_that_metric_untested(forks, tmp_path):
    alike, retokenized, resampled = forks.call(f"{IN_FORK}:verdicts_on_writers", tmp_path)

    assert [(each["verdict"], each["examples"]) for each in alike] == [
        ("clear", 260),
        ("clear", 200),
    ]
    assert [each["verdict"] for each in retokenized] == ["unknown", "clear"]
    assert [each["verdict"] for each in resampled] == ["clear", "unknown"]


@pytest.mark.full
def test_rare_classes_raise_no_more_false_alarms(forks, tmp_path):
    assert 0.01 < forks.call(f"{IN_FORK}:false_alarms_of_macro_f1", tmp_path, 300, 60, 800) < 0.07
