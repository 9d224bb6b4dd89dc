"""Questions on passages, in each shape that they come in."""

import csv

import pytest

from hubtune.errors import Refusal
from tests.trainer.data.records import prepared, recognised, write_json

PASSAGES = [f"Café {n} 🙂 is Ann's. Ann lives in Rome." for n in range(6)]
ASKED = [("Who lives in Rome?", "Ann", 19), ("Why?", None, None)]


def answers(data):
    return sorted(
        (each["input_context"], each["input"], *each["answer"][:3]) for each in data.examples
    )


def rows(answer):
    return [
        {"question": question, "context": passage}
        | answer([text] * bool(text), [start] * bool(text))
        for passage in PASSAGES
        for question, text, start in ASKED
    ]


def write_csv(path, records):
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, records[0])
        table.writeheader()
        table.writerows(records)
    return path


def squad(path):
    qas = [
        {"id": "a", "question": ASKED[0][0], "answers": [{"text": "Ann", "answer_start": 19}]},
        {
            "question": "Why?",
            "answers": [],
            "is_impossible": True,
            "plausible_answers": [{"text": "is"}],
        },
    ]
    paragraphs = [{"context": each, "qas": qas} for each in PASSAGES]
    return write_json(
        path / "s.json", {"version": "2", "data": [{"title": "t", "paragraphs": paragraphs}]}
    )


def as_hugging_face(texts, starts):
    return {"answers": {"text": texts, "answer_start": starts}}


def as_pandas_prints(texts, starts):
    arrays = f"'text': array({texts}, dtype=object), 'answer_start': array({starts}, dtype=int32)"
    return {"answers": f"{{{arrays}}}"}


SHAPES = {
    "squad": squad,
    "hugging face": lambda path: write_json(path / "t.jsonl", rows(as_hugging_face)),
    "printed": lambda path: write_csv(path / "t.csv", rows(as_pandas_prints)),
    "plain": lambda path: write_csv(
        path / "t.csv", rows(lambda texts, _: {"Answer": "".join(texts)})
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_questions_and_keeps_a_passage_together(tmp_path, shape):
    data = prepared("passages", SHAPES[shape](tmp_path))

    expected = [("Who lives in Rome?", "span", ["Ann"]), ("Why?", "no answer", [])]
    assert [each[1:4] for each in answers(data)] == expected * 6
    for passage, _, kind, _, span in answers(data):
        assert kind != "span" or passage[slice(*span)] == "Ann"
        assert kind != "span" or shape == "plain" or span == [19, 22]
    assert len({(each["input_context"], each["split"]) for each in data.examples}) == 6
    assert (data.report.mended, data.report.skipped, data.report.classes) == (
        0,
        0,
        ["span", "no answer"],
    )


def test_an_offset_is_mended_and_an_absent_answer_is_named(tmp_path):
    given = [("Ann", 21), ("ROME", 32), ("Oslo", 3), ("No.", None), ("true", None), ("is", 9)]
    records = [
        {"question": text, "context": passage, "answer": text, "answer_start": start}
        for passage, (text, start) in zip(PASSAGES, given, strict=True)
    ]

    data = prepared("passages", write_json(tmp_path / "t.jsonl", records), max_skipped_share=0.5)

    assert [(kind, span) for _, _, kind, _, span in answers(data)] == [
        ("span", [19, 22]),
        ("span", [32, 36]),
        ("no", None),
        ("yes", None),
        ("span", [9, 11]),
    ]
    assert data.report.mended == 2
    assert data.problems == {"t.jsonl line 3": "its answer 'Oslo' is not in its passage"}


@pytest.mark.parametrize("by_columns", [False, True])
def test_a_conversation_trains_on_the_best_span_of_each_rationale(tmp_path, by_columns):
    turns = [
        ("Where?", "She is in Rome.", 20, 35),
        ("Is it hers?", "Yes", 0, 17),
        ("Age?", "unknown", -1, -1),
    ]
    questions = [{"input_text": each[0], "turn_id": at} for at, each in enumerate(turns, 1)]
    said = [{"input_text": text, "span_start": a, "span_end": b} for _, text, a, b in turns]
    story = {"questions": questions, "answers": said, "additional_answers": {"0": said}}
    if by_columns:
        asked, *columns = zip(*turns, strict=True)
        names = ("input_text", "answer_start", "answer_end")
        story = {"questions": asked, "answers": dict(zip(names, columns, strict=True))}
    path = write_json(tmp_path / "c.json", {"data": [story | {"story": each} for each in PASSAGES]})

    data = prepared("passages", path)

    own = {each["input"]: each for each in data.examples if each["input_context"] == PASSAGES[0]}
    assert PASSAGES[0][slice(*own["Where?"]["answer"][2])] == "in Rome"
    assert own["Where?"]["answer"][1] == ["She is in Rome."] * (2 - by_columns)
    assert [own[each]["answer"][0] for each in ("Is it hers?", "Age?")] == ["yes", "no answer"]
    assert own["Age?"]["input_history"] == [["Where?", "She is in Rome."], ["Is it hers?", "Yes"]]


def test_questions_on_one_passage_are_split_with_a_warning(tmp_path):
    records = [{"question": f"q{n}", "context": PASSAGES[0], "answer": "Ann"} for n in range(20)]

    report = prepared("passages", write_json(tmp_path / "t.jsonl", records)).report

    assert (report.train, report.validation) == (16, 4)
    assert "one passage" in report.warnings[0]


def test_a_table_with_no_answers_is_refused_and_other_tables_are_not_taken(tmp_path):
    with pytest.raises(Refusal, match="No question has an answer"):
        prepared("passages", write_csv(tmp_path / "t.csv", rows(lambda *_: {"answer": ""})))
    assert recognised(write_csv(tmp_path / "u.csv", rows(lambda *_: {"label": "B-movie"}))) == []


def test_an_answer_with_no_offset_is_not_found_inside_another_word(tmp_path):
    records = [
        {"question": "who?", "text": f"a female in 195{n}", "answer": "male"} for n in range(9)
    ]
    records += [
        {"question": "哪里", "text": f"他在北京住{n}年", "answer": "北京"} for n in range(10)
    ]

    data = prepared("passages", write_json(tmp_path / "t.jsonl", records), max_skipped_share=0.5)

    assert [each["answer"][2] for each in data.examples] == [[2, 4]] * 10
    assert recognised(write_json(tmp_path / "classes.jsonl", records[:9])) == []


def test_a_test_file_with_hidden_answers_is_not_scored(tmp_path):
    (folder := tmp_path / "set").mkdir()
    write_json(folder / "train.jsonl", rows(as_hugging_face)[::2])
    write_json(folder / "test.jsonl", rows(as_hugging_face)[1::2])

    report = prepared("passages", folder).report

    assert (report.test, report.classes) == (0, ["span"])
    assert report.warnings == ["Not read, having no answers: test.jsonl."]
