import pytest

from hubtune.orders import DataLimits
from hubtune.trainer.data.examples import Split


def table(header, row, count=30):
    return "\n".join([header, *(row.format(n=n, c="ab"[n % 2], d=n % 3) for n in range(count))])


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("Review,Sentiment", "t {n},{c}", {"text": "Review", "label": "Sentiment"}),
        ("Thema,Anfrage", "{c},t {n}", {"text": "Anfrage", "label": "Thema"}),
        (
            "id,title,text,stars,label",
            "{n},h {n},t {n},{d},{c}",
            {"text": "text", "label": "label"},
        ),
        ("nr,words,kind", "{n},t {n},{d}", {"text": "words", "label": "kind"}),
        ("first,a", "t {n},{c}", {"text": 0, "label": 1}),
        ("first,question", "t {n},question\nu {n},{c}", {"text": 0, "label": 1}),
        (
            "premise,hypothesis,label",
            "p {n},h {n},{c}",
            {"text": "premise", "text_pair": "hypothesis", "label": "label"},
        ),
    ],
)
def test_columns_are_inferred(header, row, expected, prepare, write):
    assert prepare(write("d.csv", table(header, row))).columns == expected


def test_given_columns_are_joined_in_order(prepare, write):
    path = write("d.csv", table("Long Body,head,other,kind", "b{n},h{n},o{n},{c}"))

    prepared = prepare(path, columns={"text": [1, "long_body"], "text_pair": "other", "label": 3})

    assert prepared.columns == {
        "text": ["head", "Long Body"],
        "text_pair": "other",
        "label": "kind",
    }
    assert ("h0 b0", "a") in prepared.examples
    first = prepared.splits["train"][0][0].split()[0]
    assert Split(prepared.folder / "train").read("input_pair", [0]) == [f"o{first[1:]}".encode()]


@pytest.mark.parametrize(
    ("header", "row", "columns", "param"),
    [
        ("title,body,label", "h {n},t {n},{c}", {}, "columns.text"),
        ("text,colour,size", "t {n},{c},{d}", {}, "columns.label"),
        ("text,label,label", "t {n},{c},{d}", {}, "columns.label"),
        ("text,label", "t {n},{c}", {"label": "lable"}, "columns.label"),
        ("text,label", "t {n},{c}", {"text": 2}, "columns.text"),
        ("text,label", "t {n},{c}", {"text": 1, "label": 1}, "columns.label"),
    ],
)
def test_unclear_columns_are_listed_with_samples(header, row, columns, param, refusal, write):
    error = refusal(write("d.csv", table(header, row)), columns=columns)

    assert (error.code, error.param) == ("invalid_columns", param)
    assert all(f"'{name}' (such as" in error.message for name in header.split(","))
    assert "'t 0'" in error.message


@pytest.mark.parametrize("row", [",note {n},{c}", "t {n},{c},"])
def test_no_other_column_stands_in_for_an_empty_one(row, refusal, write):
    assert "is empty" in refusal(write("d.csv", table("text,notes,label", row))).message


def test_an_accent_is_one_label_however_it_is_stored(prepare, write):
    path = write("d.csv", table("text,label", "t {n},{c}") + "\nx,caf\u00e9\ny,cafe\u0301")

    assert prepare(path).report.classes == ["a", "b", "caf\u00e9"]


def test_too_many_classes_are_refused(refusal, write):
    path = write("d.csv", table("text,label", "t {n},c{n}"))

    assert "line 7" in refusal(path, limits=DataLimits(max_classes=5)).message


def test_other_splits_may_order_or_name_their_columns_differently(prepare, write):
    prepared = prepare(
        write("a.csv", table("Anfrage,Thema", "t {n},{c}")),
        validation_dataset=write("b.csv", "Thema,Anfrage\na,v1\nb,v2"),
        test_dataset=write("c.jsonl", '{"label": "b", "text": "w"}'),
    )

    assert sorted(prepared.splits["validation"]) == [("v1", "a"), ("v2", "b")]
    assert prepared.splits["test"] == [("w", "b")]


def test_a_short_test_file_has_no_header_if_the_training_file_has_none(prepare, write):
    train = write("a.csv", table("first,a", "t {n},{c}"))

    assert prepare(train, test_dataset=write("b.csv", "v,a\nw,b")).report.test == 2


def test_data_of_the_other_kind_is_refused(refusal, write, photo, tmp_path):
    texts = write("texts.csv", table("text,label", "t {n},{c}"))
    paths = write("paths.csv", table("file,label", "{n}.jpg,{c}"))
    for name in "ab":
        write(f"photos/{name}/1.jpg", photo(1))
        write(f"notes/{name}/1.txt", "words")

    for path, kind in [
        (texts, "image"),
        (tmp_path / "notes", "image"),
        (paths, "text"),
        (tmp_path / "photos", "text"),
    ]:
        error = refusal(path, kind)
        assert (error.code, error.param) == ("unsupported_task", "model"), path


@pytest.mark.parametrize("header", ["topic,queue", "topic,class"])
def test_of_two_columns_the_one_with_few_values_is_the_label(header, prepare, write):
    assert prepare(write("d.csv", table(header, "t {n},{c}"))).report.classes == ["a", "b"]


def test_a_title_does_not_stand_in_for_a_longer_text(refusal, write):
    path = write("d.csv", table("title,ticket_body,label", "t {n},many more words {n},{c}"))
    assert refusal(path).param == "columns.text"


@pytest.mark.parametrize("header", ["", "Anfrage,Thema\n"])
def test_a_test_file_is_known_by_its_labels(header, prepare, write, tmp_path):
    write("train.csv", table("text,label", "t {n},{c}"))
    write("test.csv", f"{header}x,a\ny,b\n" + ("z,b\n" if header else ""))
    assert prepare(tmp_path).report.test == (3 if header else 2)
