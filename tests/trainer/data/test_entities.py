"""Texts with entities, in each shape that they come in."""

import pytest

from hubtune.errors import Refusal
from tests.trainer.data.records import prepared, recognised, write_json

WORDS = [["🙂", f"#{n}", "Ann", "Lee", "Bo", "saw", "Rome"] for n in range(6)]
TEXTS = [" ".join(each) for each in WORDS]
SPANS = [[5, 12, "PER"], [13, 15, "PER"], [20, 24, "LOC"]]
BIO = ["O", "O", "B-PER", "I-PER", "B-PER", "O", "B-LOC"]
NUMBERS = [0, 0, 1, 2, 1, 0, 3]


def conll(tags, line="{word} NN B-NP {tag}", gap="", start=""):
    def write(folder):
        lines = [start]
        for words in WORDS:
            pairs = enumerate(zip(words, tags.split(), strict=True), 1)
            lines += [*(line.format(n=n, word=word, tag=tag) for n, (word, tag) in pairs), gap]
        (path := folder / "eng.train").write_text("\n".join(lines))
        return path

    return write


def records(record, name="t.jsonl"):
    return lambda folder: write_json(folder / name, [*map(record, TEXTS)])


def numbered(folder):
    (folder := folder / "set").mkdir()
    write_json(folder / "label.json", {"O": 0, "B-PER": 1, "I-PER": 2, "B-LOC": 3})
    write_json(folder / "train.jsonl", [{"tokens": each, "tags": NUMBERS} for each in WORDS])
    return folder


def objects(start="start", end="end", shift=0):
    return [{start: a + shift, end: b + shift, "label": label} for a, b, label in SPANS]


def studio_values(text, shift=0):
    return [
        {"start": a + shift, "end": b + shift, "text": text[a:b], "labels": [n]}
        for a, b, n in SPANS
    ]


def studio(text):
    results = [{"type": "labels", "value": each} for each in studio_values(text)]
    results.append({"type": "choices", "value": {"choices": ["x"]}})
    done = [{"result": results, "was_cancelled": False}, {"result": [], "was_cancelled": True}]
    return {"id": 1, "data": {"text": text}, "annotations": done}


SHAPES = {
    "bio": conll(" ".join(BIO), start="-DOCSTART- -X- -X- O\n"),
    "iob1": conll("O O I-PER I-PER B-PER O I-LOC", "{word}\t{tag}", gap="\t"),
    "bilou": conll("O O B-PER L-PER U-PER O U-LOC", "{n}\t{word}\t{tag}", start="# id = 1"),
    "bioes": conll("O O B-PER E-PER S-PER O S-LOC", "{word} {tag}", start="word tag"),
    "suffixes": conll("O O PER-B PER-I PER-B O LOC-B", "doc13\t{n}\t{word}\t{tag}\tO"),
    "small prefixes": conll("O O b-PER i-PER b-PER O b-LOC"),
    "names": records(lambda text: {"tokens": text.split(), "ner_tags": BIO}),
    "spaced": records(lambda text: {"text": text, "labels": " ".join(BIO)}),
    "numbers": numbered,
    "doccano": records(lambda text: {"id": 1, "text": text, "label": SPANS, "Comments": []}),
    "doccano relations": records(
        lambda t: {"text": t, "entities": objects("start_offset", "end_offset")}
    ),
    "a browser's offsets": records(lambda text: {"text": text, "spans": objects(shift=1)}),
    "spacy": records(lambda text: [text, {"entities": SPANS}], "t.json"),
    "spacy documents": records(
        lambda text: {"text": text, "ents": objects(), "tokens": [{"id": 0}]}
    ),
    "label studio": records(studio, "t.json"),
    "label studio min": records(lambda t: {"text": t, "label": studio_values(t, 2)}, "t.json"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_entities(tmp_path, shape):
    data = prepared("entities", SHAPES[shape](tmp_path))

    assert sorted((each["input"], each["entities"]) for each in data.examples) == [
        (each, SPANS) for each in TEXTS
    ]
    assert data.report.class_counts["train"] == {"LOC": 5, "PER": 10}
    assert data.report.mended == 18 * (shape in ("a browser's offsets", "label studio min"))
    assert len(data.report.warnings) == bool(data.report.mended)


def test_numbers_without_names_are_read_only_in_the_usual_order(tmp_path):
    usual = records(lambda text: {"tokens": text.split(), "tags": NUMBERS})(tmp_path)
    assert prepared("entities", usual).report.classes == ["1", "3"]

    other = records(lambda text: {"tokens": text.split(), "tags": [0, 0, 1, 3, 1, 0, 2]})(tmp_path)
    with pytest.raises(Refusal, match=r"labels\.txt"):
        prepared("entities", other)


def test_bad_rows_are_named_and_overlaps_counted(tmp_path):
    rows = [{"text": each, "label": [*SPANS, [5, 8, "per"]]} for each in TEXTS]
    rows += [{"text": "short", "label": [[2, 9, "PER"]]}, {"text": "nobody", "label": []}]

    data = prepared("entities", write_json(tmp_path / "t.jsonl", rows), max_skipped_share=0.5)

    assert data.problems == {"t.jsonl line 7": "its entities have 2 to 9, which is not in the text"}
    assert sorted(each["entities"] for each in data.examples) == [[], *[SPANS] * 6]
    assert "overlaps each: 6." in data.report.warnings[-1]


def test_words_of_a_script_without_spaces_are_joined_without(tmp_path):
    (path := tmp_path / "t.txt").write_text(
        "".join(f"去 O\n北 B-LOC\n京 I-LOC\n{n} O\n\n" for n in range(4))
    )

    found = {each["input"]: each["entities"] for each in prepared("entities", path).examples}

    assert found["去北京 0"] == [[1, 3, "LOC"]]


@pytest.mark.parametrize(
    "content",
    [
        "text\tlabel\nwhat a film\tB-movie\nbuy it now\tE-commerce\n\nagain and again\tB-movie\n",
        "text,label\nAnn,O\nBo,B\nCy,O\n",
        "text\tlabel\nAnn\tO\nBo\tB\nCy\tO\n",
        '{"text": "good film", "labels": ["fun", "long"]}\n' * 2,
        '{"text": "a film", "label": "O"}\n' * 2,
    ],
)
def test_a_classifiers_table_is_not_taken(tmp_path, content):
    (path := tmp_path / "t.txt").write_text(content)

    assert recognised(path) == []


def test_one_odd_row_of_numbers_is_skipped_and_the_rest_are_read(tmp_path):
    folder = numbered(tmp_path)
    rows = [{"tokens": each, "tags": [*map(float, NUMBERS)]} for each in WORDS]
    write_json(folder / "train.jsonl", [*rows, {"tokens": ["a", "b"], "tags": [1, None]}])
    write_json(folder / "test.jsonl", [{"tokens": ["a", "b"], "tags": [-1, -1]}] * 2)

    data = prepared("entities", folder, max_skipped_share=0.5)

    assert [each["entities"] for each in data.examples] == [SPANS] * 6
    assert [*data.problems] == ["train.jsonl line 7"]
    assert data.report.warnings == ["Not read, having no answers: test.jsonl."]


def test_names_that_are_out_of_order_are_refused(tmp_path):
    (tmp_path / "labels.txt").write_text("B-LOC\nB-PER\nO")
    write_json(
        tmp_path / "train.jsonl", [{"tokens": each, "tags": [0] * 6 + [1]} for each in WORDS]
    )

    with pytest.raises(Refusal, match="on most words"):
        prepared("entities", tmp_path)


def test_a_line_end_that_was_counted_as_two_is_mended_and_rejected_rows_go(tmp_path):
    rows = [
        {"text": f"{n}\n\nAnn ran", "spans": [[5, 8, "PER"]], "answer": "accept"} for n in range(4)
    ]
    rows.append({"text": "the cat", "spans": [[0, 3, "PER"]], "answer": "reject"})

    data = prepared("entities", write_json(tmp_path / "t.jsonl", rows))

    assert [each["entities"] for each in data.examples] == [[[3, 6, "PER"]]] * 4
