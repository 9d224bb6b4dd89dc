"""Columns of numbers: how they are written, and which of them are measurements."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.trainer.data.labelled.numbers import number_of
from tests.support.labelled_data import write_rows

VALUES = [round(n * 731.25 - 2000, 2) for n in range(30)]


@pytest.fixture
def column(tmp_path):
    def run(cells, name="d.csv", header="label"):
        rows = ((f"{name} house {n:02}", cell) for n, cell in enumerate(cells))
        return write_rows(tmp_path / name, [("text", header), *rows])

    return run


def values(data):
    return [value for _, value in data.examples]


def spelt(value, gap, mark):
    return f"{value:,.2f}".translate({ord(","): gap, ord("."): mark})


@settings(max_examples=200, derandomize=True)
@given(st.integers(-(10**14), 10**14), st.sampled_from([",.", ".,", " ,", "\u202f,", "'.", "."]))
def test_a_number_reads_back_however_it_is_grouped(cents, marks):
    assert number_of(spelt(cents / 100, marks[:-1], marks[-1]), marks[-1]) == cents / 100


@pytest.mark.parametrize("text", ["", ".", "-", "nan", "inf", "1e99", "1,23", "1.2.3", "5 kg", "$"])
def test_other_things_are_no_numbers(text):
    assert number_of(text, ".") is None


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda value: spelt(value, ",", "."),
        lambda value: spelt(value, ".", ","),
        lambda value: spelt(value, "", ","),
        lambda value: f"{spelt(value, ' ', ',')} €",
        lambda value: f"${spelt(value, ',', '.')}".replace("$-", "\u2212$"),
        lambda value: f"({-value})" if value < 0 else value,
        lambda value: f"{-value}-" if value < 0 else value,
        "{:e}".format,
    ],
)
def test_measurements_are_read_in_the_users_units(prepare, column, spell):
    data = prepare(column(map(spell, VALUES), header="Kaufpreis"))

    assert (values(data), data.report.classes) == (VALUES, [])
    trained = [value for _, value in data.splits["train"]]
    assert (data.report.values.least, data.report.values.greatest) == (min(trained), max(trained))


def test_any_file_settles_the_decimal_mark_for_all(prepare, refusal, column, tmp_path):
    path = column((f"{n},234" for n in range(1, 30)), "train.csv")
    error = refusal(path)
    assert (error.param, "1234 or 1.234" in error.message) == ("decimal_mark", True)
    assert values(prepare(path, decimal_mark=","))[0] == 1.234

    column(["1,000,000", "12"], "dev.csv")
    assert values(prepare(tmp_path))[:3] == [1e6, 12, 1234]


def test_mixed_marks_and_units_are_refused(prepare, refusal, column):
    assert "mixes decimal marks" in refusal(path := column([*VALUES, "3,5"])).message
    assert prepare(path, decimal_mark=".").report.skipped == 1
    assert "mixes units" in refusal(column([*VALUES, "50%"])).message


def test_a_spreadsheets_total_is_no_example(prepare, write, column):
    data = prepare(write("e.csv", f"{column(VALUES).read_text()}Total,{sum(VALUES)}"))

    assert (values(data), data.report.skipped) == (VALUES, 1)


def test_a_column_that_never_varies_is_not_the_label(prepare, tmp_path):
    rows = [(f"house {n:02}", value, "checked") for n, value in enumerate(VALUES)]

    data = prepare(write_rows(tmp_path / "d.csv", [("text", "price", "remarks"), *rows]))

    assert values(data) == VALUES


def test_gaps_are_skipped_and_reported(prepare, column):
    data = prepare(column([*VALUES, "NA", ""]))

    assert values(data) == VALUES
    assert [reason[:16] for reason in data.problems.values()] == [
        "its label is not",
        "its label is emp",
    ]


@pytest.mark.parametrize(
    ("cells", "is_number"),
    [
        ([1, 2, 3, 4, 5] * 8, False),
        ([*range(77)] * 2, False),
        ([*range(20)], False),
        ([*range(100, 121)], True),
        ([1.0, 2.0, 3.0] * 8, False),
        ([n / 2 for n in range(10)] * 4, False),
        ([n / 2 for n in range(11)] * 4, True),
    ],
)
def test_the_rule_that_tells_measurements_from_classes(prepare, column, cells, is_number):
    path, other = column(cells), column(cells[:2], "other.csv")
    assert bool(prepare(path, validation_dataset=other).report.values) == is_number


def test_the_task_overrides_the_rule(prepare, column):
    assert values(prepare(column([1, 2, 3] * 8), task="text_regression")) == [1, 2, 3] * 8
    classes = prepare(column(VALUES[:12] * 3), task="text_classification").report.classes
    assert len(classes) == 12


def test_two_texts_and_a_score_are_a_pair(prepare, tmp_path):
    rows = [(f"a man {n}", f"a woman {n}", n / 7) for n in range(30)]

    data = prepare(write_rows(tmp_path / "d.csv", rows))

    assert (data.columns, len(data.examples)) == ({"text": 0, "text_pair": 1, "label": 2}, 30)


def test_a_pairs_score_wins_over_its_genre_and_year(prepare, tmp_path):
    rows = [("ab"[n % 2], 2012 + n % 3, f"a man {n}", f"a cat {n}", n % 26 / 5) for n in range(60)]
    header = ("genre", "year", "sentence1", "sentence2", "score")

    data = prepare(write_rows(tmp_path / "d.tsv", [header, *rows], delimiter="\t"))

    assert sorted(values(data)) == sorted(row[-1] for row in rows)


def test_a_test_file_of_stand_ins_is_left_out(prepare, column, tmp_path):
    column(VALUES, "train.csv")
    column([-1] * 5, "test.csv")

    assert values(prepare(tmp_path)) == VALUES


def test_folders_may_be_named_for_numbers(prepare, write, photo, tmp_path):
    for n in range(12):
        write(f"{20 + n % 3 * 10}/{n}.jpg", photo(n))

    assert {*values(prepare(tmp_path, "image", task="image_regression"))} == {20, 30, 40}


def test_a_number_that_never_varies_is_refused(refusal, column):
    assert "has the value 3" in refusal(column([3] * 20), task="text_regression").message
