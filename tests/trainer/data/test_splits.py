from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.trainer.data.splitting import default_validation_count, hold_out


def table(first=0, **counts):
    lines = [
        f"{label} {n},{label}"
        for label, count in counts.items()
        for n in range(first, first + count)
    ]
    return "\n".join(["text,label", *lines, ""])


@pytest.mark.parametrize(
    ("examples", "held"),
    [(3, 1), (100, 20), (2_500, 500), (9_000, 500), (40_000, 2_000), (10**6, 10_000)],
)
def test_the_default_share(examples, held):
    assert default_validation_count(examples) == held


def test_shares_are_stratified(prepare, write):
    path = write("d.csv", table(a=100, b=60, c=40))

    counts = prepare(path, validation_dataset=0.25, test_dataset=0.1).report.class_counts

    assert counts["validation"] == {"a": 25, "b": 15, "c": 10}
    assert counts["test"] == {"a": 10, "b": 6, "c": 4}


def test_the_seed_alone_decides_the_bytes(prepare, write):
    def files(folder, seed):
        prepared = prepare(
            write(f"{folder}/d.csv", table(a=30, b=30)), hyperparameters={"seed": seed}
        )
        return prepared, [path.read_bytes() for path in sorted(prepared.folder.rglob("*.*"))]

    (first, bytes_here), (_, bytes_there), (other, _) = files("x", 1), files("y", 1), files("x", 2)

    assert bytes_here == bytes_there
    assert set(first.splits["validation"]) != set(other.splits["validation"])
    assert any("Reading examples" in line for line in first.progress)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 4)), min_size=1), st.integers(1, 30))
def test_equal_examples_stay_together_and_every_class_keeps_one(examples, count):
    keys, labels = np.array(sorted(examples)).T

    held = hold_out(keys.astype(np.uint64), labels.astype(np.int32), count)

    assert not set(keys[held]) & set(keys[~held])
    assert set(labels[~held]) == set(labels)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(2, 60), min_size=1, max_size=8), st.floats(0.05, 0.5))
def test_distinct_examples_give_the_exact_count(sizes, share):
    labels = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    count = max(1, int(share * len(labels)))

    held = hold_out(np.arange(len(labels), dtype=np.uint64), labels, count)

    assert held.sum() == count
    assert len(Counter(labels[held])) == len(sizes) or count < len(sizes)


def test_copies_never_straddle_a_split_that_hubtune_makes(prepare, write):
    prepared = prepare(write("d.csv", table(a=20, b=20) + table(a=20, b=20)[11:]), test_dataset=0.2)

    assert sum(len(set(split)) for split in prepared.splits.values()) == 40
    assert len(prepared.examples) == 80


def test_the_fields_outrank_the_data_sets_own_splits(prepare, write, tmp_path):
    write("train.csv", table(a=10, b=10))
    write("val.csv", table(10, a=1, b=1))

    prepared = prepare(tmp_path, validation_dataset=0.5)

    assert (prepared.report.train, prepared.report.validation) == (10, 10)
    assert prepared.warnings == "Not read, because `validation_dataset` is set: val.csv."


def test_a_split_column_is_the_data_sets_own_split(prepare, write):
    lines = [
        f"t {n},{'ab'[n % 2]},{('train', 'Val', 'train', 'test', 'train')[n % 5]}"
        for n in range(20)
    ]
    path = write("d.csv", "\n".join(["text,kind,split", *lines]))

    prepared = prepare(path)

    assert {text for text, _ in prepared.splits["test"]} == {"t 3", "t 8", "t 13", "t 18"}
    assert prepared.report.validation == 4
    assert "Not read: 4 rows" in prepare(path, test_dataset=0.2).warnings


def test_one_label_map_serves_all_splits(prepare, refusal, write):
    train = write("train.csv", table(**{"2": 5, "10": 5, "1": 5}))

    prepared = prepare(train, validation_dataset=write("v.csv", table(5, **{"10": 2})))
    error = refusal(train, test_dataset=write("t.csv", table(5, **{"2": 1, "1.0": 1})))

    assert prepared.report.classes == ["1", "2", "10"]
    assert prepared.report.class_counts["validation"] == {"1": 0, "2": 0, "10": 2}
    assert "Not scored" in prepared.warnings
    assert (error.code, error.param) == ("invalid_labels", "test_dataset")
    assert "t.csv line 3" in error.message
    assert "'1'" in error.hint


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ("rare,c\n", "heavily imbalanced"),
        (table(**{"A ": 9})[11:], "'a' and 'A '"),
        ("typed,a.\n", "'a' and 'a.'"),
        ("a 0,b\n", "different labels in 1 case, such as d.csv line 2 and d.csv line 42"),
        ("held,a\n", "d.csv line 42 equals validation_dataset: v.csv line 2"),
    ],
)
def test_warnings(extra, warning, prepare, write):
    held = write("v.csv", "text,label\nheld,a\nother,b\n")

    assert prepare(write("d.csv", table(a=20, b=20)), validation_dataset=held).warnings == ""
    assert (
        warning
        in prepare(write("d.csv", table(a=20, b=20) + extra), validation_dataset=held).warnings
    )


def test_too_little_data_is_refused(refusal, write):
    two = write("two.csv", table(a=1, b=1))

    assert refusal(write("one.csv", table(a=9))).code == "too_few_classes"
    assert refusal(two).code == "too_few_examples"
    assert "nothing to train on" in refusal(two, validation_dataset=0.5, test_dataset=0.5).message


def test_problems_are_capped_but_all_counted(prepare, write):
    report = prepare(write("d.csv", table(a=5, b=5) + ",a\n" * 300), max_skipped_share=1).report

    assert (report.skipped, len(report.problems)) == (300, 100)
