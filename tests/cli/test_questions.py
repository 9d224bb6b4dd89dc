"""`hubtune predict` on models that answer questions or find entities."""

import json
from pathlib import Path

from tests.cli.test_predict import rows_of
from tests.sdk.test_client import write

STORY = " 😀 First.\r\nAnn won.\r\n"
TABLE = {"header": ["Name", "Town"], "rows": [["Ann", "Rome"], ["=Bo", "Rome"]]}
TABLE_FILE = b"Name;Town\r\nAnn;Rome\r\n=Bo;Rome\r\n"


def lines_of(printed):
    return [" ".join(line.split()) for line in printed.out.splitlines()]


def test_questions_are_about_a_passage_or_a_table(run, service):
    write(Path(), {"story.txt": STORY.encode(), "people.csv": TABLE_FILE})
    reader, tables = map(service.trained, ("question_answering", "table_question_answering"))

    assert lines_of(run("predict", reader, "Ann?", "So long, Cy?", "--about", "story.txt")) == [
        "Ann? Ann 0.75",
        "So long, Cy? (no answer) 0.75 The question or its table did not fit whole.",
    ]
    assert service.asked[0][0] == {"question": "Ann?", "context": STORY}
    printed = run("predict", tables, "Rome?", "Ann?", "--about", "people.csv")
    assert lines_of(printed) == ["Rome? 2 (2 cells, count) 0.75", "Ann? Ann (1 cell) 0.75"]
    assert "--about" in run("predict", reader, "Ann?", status=1).err
    assert "no file gone.txt" in run("predict", reader, "Ann?", "--about", "gone.txt", status=1).err


def test_rows_squad_and_coqa_give_the_same_instances(run, service):
    history = [{"question": "Who?", "answer": "Bo"}]
    first, second = ({"question": each, "context": STORY} for each in ("Who?", "Ann?"))
    turns = {
        "questions": [{"input_text": "Who?"}, {"input_text": "Ann?"}],
        "answers": [{"input_text": "Bo"}, {"input_text": "Ann"}],
    }
    files = {
        "rows.json": [
            {"q": "Who?", "context": STORY},
            {"q": "Ann?", "context": STORY, "history": history},
        ],
        "coqa.json": {"data": [{"id": "s", "story": STORY} | turns]},
        "squad.json": {
            "data": [{"paragraphs": [{"context": STORY, "qas": [{"question": "Who?"}]}]}]
        },
    }
    job = service.trained("question_answering", columns={"question": "q"})
    for name, content in files.items():
        Path(name).write_text(json.dumps(content))
        run("predict", job, name, "--out", f"{name}.csv")

    assert service.asked == [[first, second | {"history": history}]] * 2 + [[first]]
    header, _, row = rows_of("coqa.json.csv")
    assert header[3:] == ["prediction", "start", "end", "score", "truncated", "error"]
    assert (row[0], STORY[int(row[4]) : int(row[5])]) == ("s/2", "Ann")


def test_sqa_s_sequences_and_inline_tables_are_read(run, service):
    sqa = """id annotator position question table_file
a 0 1.0 =Bo? tables/t.csv
a 1 0 Rome? tables/t.csv
a 0 0 Ann? tables/t.csv
b 0 0 Ann? tables/gone.csv"""
    write(Path("sqa"), {"test.tsv": sqa.replace(" ", "\t").encode(), "tables/t.csv": TABLE_FILE})
    job = service.trained("table_question_answering")

    run("predict", job, "sqa/test.tsv", "--out", "out.csv", status=3)

    follows, other, first = service.asked[0]
    assert follows == {"question": "=Bo?", "table": TABLE, "history": [{"question": "Ann?"}]}
    assert "history" not in other | first
    rows = rows_of("out.csv")
    assert rows[1][5:] == ["'=Bo", "[[1, 0]]", "none", "0.75", "", ""]
    assert rows[4][-1] == "There is no file sqa/tables/gone.csv."

    inline = first | {"history": [{"question": "Who?", "cells": [[1, 0]]}]}
    Path("mixed.jsonl").write_text(
        f"{json.dumps(inline)}\n{json.dumps(inline | {'table': 'sqa/tables/t.csv'})}"
    )
    run("predict", job, "mixed.jsonl")
    assert service.asked[1] == [inline, inline]


def test_entities_get_a_row_each_and_count_in_the_text_as_it_is(run, service):
    Path("story.txt").write_bytes(STORY.encode())
    Path("texts.jsonl").write_text(f'{json.dumps({"text": STORY})}\n{{"text": "none"}}')
    job = service.trained("token_classification", ["PER"])

    assert lines_of(run("predict", job, "story.txt")) == ["story.txt First [PER], Ann [PER]"]
    run("predict", job, "texts.jsonl", "--out", "out.csv")

    assert service.asked == [[STORY], [STORY, "none"]]
    assert [row[1:] for row in rows_of("out.csv")] == [
        ["prediction", "confidence", "entity", "start", "end", "error"],
        ["PER", "0.750000", "First", "3", "8", ""],
        ["PER", "0.750000", "Ann", "11", "14", ""],
        [""] * 6,
    ]
