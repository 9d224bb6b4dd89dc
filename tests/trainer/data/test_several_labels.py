"""The ways in which people write several labels, and the class names that only look like them."""

import json
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from hubtune.tables.table import SAMPLE_ROWS
from hubtune.trainer.data.splitting import keep_on_both_sides
from tests.support.labelled_data import write_rows

NAMES = ("bug", "late", "refund")
SETS = [(), ("bug",), ("late",), ("refund",), ("bug", "late"), ("late", "refund"), NAMES] * 4
TEXTS = [f"my parcel {n}" for n in range(len(SETS))]
EXPECTED = sorted(zip(TEXTS, SETS, strict=True))


@pytest.fixture
def column(tmp_path):
    def run(cells, name="d.csv"):
        rows = ((f"my parcel {n}", cell) for n, cell in enumerate(cells))
        return write_rows(tmp_path / name, [("text", "label"), *rows])

    return run


@pytest.mark.parametrize(
    "spell",
    [
        *(separator.join for separator in (",", ", ", ";", "|", " | ", "#")),
        lambda names: str([*names]),
        lambda names: json.dumps(names),
        lambda names: str(np.array(names)),
        lambda names: f"[{', '.join(names)}]",
        lambda names: "".join(f"{name};" for name in reversed(names)),
    ],
)
def test_a_cell_may_join_or_list_labels(prepare, column, spell):
    assert prepare(column(map(spell, SETS))).examples == EXPECTED


@pytest.mark.parametrize("task", [None, "text_classification"])
def test_lists_are_not_split(prepare, write, task):
    rows = [{"text": text, "tags": [f"{one}, too" for one in names]} for text, names in EXPECTED]

    data = prepare(write("d.json", json.dumps(rows)), task=task)

    assert data.report.classes == ["bug, too", "late, too", "refund, too"]


@pytest.mark.parametrize("marks", [(0, 1), (False, True), ("", "x"), (0.0, 1.0), ("No", "Yes")])
def test_each_label_may_have_a_column(prepare, tmp_path, marks):
    rows = [(text, *(marks[each in names] for each in NAMES)) for text, names in EXPECTED]
    write_rows(tmp_path / "train.csv", [("text", *NAMES), *rows])
    write_rows(tmp_path / "dev.csv", [("text", *NAMES[::-1]), ("other", marks[1], *marks[:1] * 2)])

    data = prepare(tmp_path)

    assert data.columns == {"text": "text", "label": [*NAMES]}
    assert sorted(data.splits["train"]) == EXPECTED
    assert data.splits["validation"] == [("other", ("refund",))]


def test_a_gap_among_zeros_and_ones_is_not_taken_for_no(prepare, tmp_path):
    rows = [(text, *(int(each in names) for each in NAMES)) for text, names in EXPECTED]
    path = write_rows(tmp_path / "d.csv", [("text", *NAMES), *rows, ("gap", 1, "", 0)])

    data = prepare(path, columns={"label": ["bug", "late"]})

    assert data.report.classes == ["bug", "late"]
    assert [*data.problems.values()] == ["its label 'late' is neither 0 nor 1: ''"]


def test_a_stray_value_among_flags_costs_only_its_row(prepare, tmp_path):
    rows = [(text, *(int(each in names) for each in NAMES)) for text, names in EXPECTED]
    path = write_rows(tmp_path / "d.csv", [("text", *NAMES), *rows, ("odd", 1, "#N/A", 0)])

    assert prepare(path).examples == EXPECTED


def test_a_list_of_zeros_and_ones_marks_labels_by_place(prepare, column):
    data = prepare(column([int(each in names) for each in NAMES] for names in SETS))

    assert dict(data.examples)["my parcel 5"] == ("1", "2")


def test_numbered_labels_need_no_header(prepare, tmp_path):
    numbers = [",".join(str(NAMES.index(each)) for each in names) or "7" for names in SETS]
    rows = [
        (text, cell, f"ee{n}bq") for n, (text, cell) in enumerate(zip(TEXTS, numbers, strict=True))
    ]

    data = prepare(write_rows(tmp_path / "d.tsv", rows[1:], delimiter="\t"))

    assert (data.columns, data.report.classes) == ({"text": 0, "label": 1}, ["0", "1", "2", "7"])
    assert dict(data.examples)["my parcel 4"] == ("0", "1")


@pytest.mark.parametrize(
    "classes",
    [
        ["Paris", "Washington, D.C.", "Rome"],
        ["Portland, Maine", "Portland, Oregon", "Salem, Oregon"],
        ["Loan", "Loan, title loan, or lease", "Card"],
        ["C", "C#", "F#", "F"],
        ["science", "science fiction", "fiction", "political science"],
        [f"{how} {word}" for how in ("very", "not", "not very") for word in ("good", "bad")],
        [*map(" to ".join, permutations(["Czech", "Dutch", "Irish", "Welsh"], 2))],
        [
            f"{colour} {thing}"
            for colour in ("red", "blue", "grey")
            for thing in ("hat", "bag", "cup")
        ],
        ["Home", "Home|Garden", "Home|Kitchen"],
    ],
)
def test_names_that_hold_a_separator_stay_classes(prepare, column, classes):
    assert dict(prepare(column(classes * 6)).examples)["my parcel 1"] == classes[1]


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["food", "travel", "food,travel", "travel,food", "Washington, D.C."], "Washington, D.C."),
        (["Washington", "D.C.", "Washington, D.C."], "Washington, D.C."),
        (["bug", "late", "bug|urgent", "late|urgent"], "late|urgent"),
        (["a", "b", "a,b", "a|b"], "a,b"),
        (["java", "go", "java#go", "C#"], "C#"),
        (["1", "2", "3", "1,2", "2,3"], "1,2"),
    ],
)
def test_a_separator_that_may_belong_to_a_name_is_asked_about(
    refusal, prepare, column, cells, shown
):
    error = refusal(path := column(cells * 6))

    assert (error.param, repr(shown) in error.message) == ("label_separator", True)
    assert prepare(path, multi_label=False).report.classes == sorted(cells)


def test_tags_joined_by_spaces_are_asked_about(refusal, prepare, column):
    path = column([*map(" ".join, combinations([*NAMES, "lost", "torn", "wet"], 2))] * 3)
    assert "joined by spaces" in refusal(path).message
    assert len(prepare(path, multi_label=False).report.classes) == 15

    path = column(map(" ".join, SETS))
    assert refusal(path, multi_label=True).param == "label_separator"


def test_a_closing_fence_is_no_example_without_labels(prepare, write, column):
    table = column(map("|".join, SETS)).read_text()

    assert prepare(write("e.csv", f"```csv\n{table}```\n")).examples == EXPECTED


def test_a_label_may_have_its_first_mark_far_down(prepare, tmp_path):
    marks = [("x", "", ""), ("", "x", "")] * (SAMPLE_ROWS // 2) + [("", "", "x")] * 9
    rows = [(f"my parcel {n}", *each) for n, each in enumerate(marks)]

    data = prepare(write_rows(tmp_path / "d.csv", [("text", *NAMES), *rows]))

    assert dict(data.examples)[rows[-1][0]] == ("refund",)


def test_flags_beside_a_price_are_not_taken_for_the_labels(refusal, tmp_path):
    rows = [(text, n * 1.37, n % 2, int(n % 3 == 0)) for n, text in enumerate(TEXTS)]
    path = write_rows(tmp_path / "d.csv", [("text", "price", "new", "sold"), *rows])

    assert refusal(path).param == "columns.label"


def test_the_job_may_name_the_separator(prepare, column):
    assert prepare(column(map(" ".join, SETS)), label_separator=" ").examples == EXPECTED


def test_a_job_that_names_its_task_still_trains_on_joined_values_as_classes(prepare, column):
    path = column(["a", "b", "a|b"] * 6)

    data = prepare(path, task="text_classification")

    assert (data.report.classes, "`multi_label`" in data.warnings) == (["a", "a|b", "b"], True)
    assert prepare(path, task="text_classification", multi_label=True).report.classes == ["a", "b"]


@pytest.mark.parametrize(
    "fields",
    [
        {"label_separator": ",", "multi_label": False},
        {"label_separator": ",", "decimal_mark": ","},
        {"columns": {"label": [1]}, "task": "text_regression"},
    ],
)
def test_fields_that_contradict_each_other_are_refused(refusal, column, fields):
    assert "asks for several labels, but" in refusal(column("ab" * 9), **fields).message


def test_a_test_file_without_answers_is_not_scored_as_having_no_labels(prepare, column, tmp_path):
    column(map("|".join, SETS), "train.csv")
    column(["[]"] * 5, "test.csv")

    data = prepare(tmp_path)

    assert (data.examples, data.report.test) == (EXPECTED, 0)


def test_rare_labels_are_on_every_side(prepare, column):
    cells = ["usual"] * 300 + [f"usual|r{n}|r{(n + 1) % 12}" for n in range(12)] * 3
    for seed in range(3):
        path = column(cells)
        data = prepare(path, multi_label=True, test_dataset=0.05, split_seed=seed)
        assert [min(each.values()) > 0 for each in data.report.class_counts.values()] == [True] * 3


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**30))
def test_mending_a_split_trains_on_every_label_and_keeps_equal_examples_together(seed):
    random = np.random.default_rng(seed)
    keys = np.sort(random.integers(25, size=40)).astype(np.uint64)
    labels = (random.random((40, 12)) < 0.06).astype(np.int32)
    drawn = (keys % 2).astype(np.int8)

    splits = keep_on_both_sides(csr_array(labels), keys, drawn)

    assert (labels[splits == 0].any(axis=0) == labels.any(axis=0)).all()
    assert {*splits} == {0, 1}
    assert not {*keys[splits == 0]} & {*keys[splits == 1]}
