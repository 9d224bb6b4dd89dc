"""Questions on tables, and the tables themselves."""

import pytest

from hubtune.errors import Refusal
from hubtune.orders import DataLimits
from hubtune.tables.asked import read_grid
from hubtune.tables.cells import WrongShape
from hubtune.tables.literals import structured
from hubtune.tables.table import TableFile
from hubtune.trainer.data.table_questions.answers import Answer
from tests.trainer.data.records import prepared, write_json

GRID = [["name", "goals"], ["Ann, Jr.", "3"], ["Bo", "1,200"], ["Cy", "3"]]
CSV = 'name,goals\n"Ann, Jr.",3\nBo,"1,200"\nCy,3\n'


def test_sqa_keeps_its_sequences_however_its_rows_are_sorted(tmp_path):
    (data := tmp_path / "sqa" / "table_csv").mkdir(parents=True)
    lines = []
    for n in range(5):
        (data / f"{n}.csv").write_text(f"{CSV}Di,{n}\n")
        lines += [
            f"s{n}\t0\t1\tand goals?\ttable_csv/{n}.csv\t['(0, 1)', '(2, 1)']\t['3', '3']",
            f"s{n}\t0\t0\twho?\ttable_csv/{n}.csv\t['(0, 0)', '(2, 0)']\t['Ann, Jr.', 'Cy']",
        ]
    header = "id\tannotator\tposition\tquestion\ttable_file\tanswer_coordinates\tanswer_text"
    (data.parent / "train.tsv").write_text(
        "\n".join([header, *sorted(lines, key=lambda each: each[5:])])
    )

    found = prepared("tables", data.parent)

    later = [each for each in found.examples if each["input"] == "and goals?"]
    assert [(each["input_history"], each["previous"]) for each in later] == [
        (["who?"], [[0, 0], [2, 0]])
    ] * 5
    assert later[0]["input_table"][:4] == GRID
    assert later[0]["answer"] == [["3", "3"], [[0, 1], [2, 1]], [], True]
    assert len({(str(each["input_table"]), each["split"]) for each in found.examples}) == 5
    assert found.report.warnings == []


@pytest.mark.parametrize(
    "table",
    [
        {"header": GRID[0], "rows": GRID[1:]},
        [dict(zip(GRID[0], row, strict=True)) for row in GRID[1:]],
        {"name": ["Ann, Jr.", "Bo", "Cy"], "goals": [3, "1,200", 3]},
        "t.csv",
    ],
)
def test_an_answers_text_is_matched_to_cells(tmp_path, table):
    (tmp_path / "t.csv").write_text(CSV)
    expected = {
        "ann, jr": ([[0, 0]], []),
        "Bo, Cy": ([[1, 0], [2, 0]], []),
        "1200": ([[1, 1]], []),
        "3": ([], [[0, 1], [2, 1]]),
        "402": ([], []),
    }
    rows = [{"question": each, "table": table, "answer": each} for each in [*expected, "Di"]]

    found = prepared("tables", write_json(tmp_path / "q.jsonl", rows), max_skipped_share=0.5)

    assert {each["input"]: (*each["answer"][1:3],) for each in found.examples} == expected
    assert all(each["input_table"] == GRID for each in found.examples)
    assert found.problems == {"q.jsonl line 6": "its answer, 'Di', is in no column of its table"}
    assert "1 answer." in found.report.warnings[-1]


def test_a_path_may_not_leave_the_folders_that_jobs_may_read(tmp_path):
    (tmp_path / "secret.csv").write_text(CSV)
    (folder := tmp_path / "data").mkdir()
    rows = [{"question": "who?", "table": "../secret.csv", "answer": "Bo"}] * 2
    write_json(folder / "q.jsonl", rows)

    with pytest.raises(Refusal, match="leads outside"):
        prepared("tables", folder, limits=DataLimits(readable_roots=[folder]))


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{CSV}".replace("\n", "\r\n"),
        f"\n{CSV}\n  \n",
        CSV.replace("\n", ",\n"),
        "sep=;\nname;goals\nAnn, Jr.;3\nBo;1,200\nCy;3",
        "name\tgoals\nAnn, Jr.\t3\nBo\t1,200\nCy\t3",
    ],
)
def test_a_table_file_reads_alike_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "t.csv").write_bytes(content.encode())

    assert read_grid(TableFile(path, "t.csv")) == GRID


def test_a_title_above_a_table_is_not_taken_for_its_header(tmp_path):
    (path := tmp_path / "t.csv").write_text(f"Scorers,\n{CSV}")

    with pytest.raises(WrongShape, match="may be a title"):
        read_grid(TableFile(path, "t.csv"))


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("['a' 'b c'\n \"it's\"]", ["a", "b c", "it's"]),
        ("[ 0  1 -100]", ["0", "1", "-100"]),
        ("[(0, 1), (2, 1.5)]", [["0", "1"], ["2", "1.5"]]),
        ("['array(x, dtype=y) 1 2']", ["array(x, dtype=y) 1 2"]),
        ("[citation needed]", "[citation needed]"),
    ],
)
def test_lists_are_read_as_python_and_numpy_print_them(printed, value):
    assert structured(printed) == value


def test_each_table_keeps_its_own_order_of_columns_and_contradictions_are_counted(tmp_path):
    tables = {"goals": [3], "name": ["Bo"]}, {"name": ["Ann"], "goals": [33]}
    rows = [
        {"question": "who?", "table": each, "answer": "Ann", "cells": [[0, 0]]} for each in tables
    ]

    found = prepared("tables", write_json(tmp_path / "q.jsonl", rows))

    assert sorted(each["answer"][0] for each in found.examples) == [["3"], ["Ann"]]
    assert "in 1 row, first q.jsonl line 1" in found.report.warnings[0]


def test_sqa_as_hugging_face_keeps_it(tmp_path):
    row = {"table_file": "absent.csv", "table_header": GRID[0], "table_data": GRID[1:]}
    row |= {"answer_coordinates": {"row_index": [1], "column_index": [0]}, "answer_text": ["Bo"]}

    found = prepared(
        "tables", write_json(tmp_path / "q.jsonl", [row | {"question": q} for q in "abc"])
    )

    assert [(each["input_table"], each["answer"][1]) for each in found.examples] == [
        (GRID, [[1, 0]])
    ] * 3


@pytest.mark.parametrize(
    ("written", "number", "agrees"),
    [("2.50", 2.46, False), ("2.0", 2.04, True), ("2,33", 7 / 3, True), ("2", 2.04, False)],
)
def test_a_result_is_compared_to_the_decimals_that_were_written(written, number, agrees):
    assert Answer([written]).agrees_with(number) == agrees
