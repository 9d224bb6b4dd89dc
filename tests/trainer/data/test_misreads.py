"""Files as people really keep them: each is read rightly, or refused for its real cause."""

import csv
import io
import json
from types import SimpleNamespace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.cli.items import Gatherer
from hubtune.orders import Inputs, ValidateOrder
from hubtune.spec import JobSpec
from hubtune.trainer.data.collection import Example
from hubtune.trainer.data.examples import Split
from hubtune.trainer.data.job_data import Piece, sources_of
from hubtune.trainer.data.road import DataKind
from hubtune.trainer.data.road import prepare as take_the_road
from hubtune.trainer.tasks.classification.declaration import OF_TEXTS

CLASSES = ("bug", "refund")


def records(count=30, **columns):
    """A column is a function of the row's number."""
    usual = {"text": lambda n: f"my parcel {n}", "label": lambda n: CLASSES[n % 2]}
    return [{name: value(n) for name, value in (usual | columns).items()} for n in range(count)]


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), {name: None for row in rows for name in row})
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "\n".join(map(json.dumps, rows))


def sizes(data):
    return data.report.train, data.report.validation, data.report.test


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("split", ["train", "eval", "test"]),
        ("Usage", ["Training", "dev_1", "PrivateTest"]),
        ("subset", ["trainset", "Val", "held-out"]),
        ("split", ["tr", "va", "te"]),
        ("type", ["train", "dev", "test"]),
        ("train_test_split", ["trainval", "holdout_val", "test"]),
        ("partition", [0, 1, 2]),
        ("split", ["1.0", "2.0", "3.0"]),
    ],
)
def test_the_usual_spellings_and_numberings_of_splits(prepare, write, name, values):
    rows = records(**{name: lambda n: values[max(n // 6 - 2, 0)]})

    data = prepare(write("d.csv", as_csv(rows)))

    assert sizes(data) == (18, 6, 6)
    assert {text for text, _ in data.splits["test"]} == {row["text"] for row in rows[24:]}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("phase", ["Development", "Testing", "Training"]),
        ("dataset", ["gsm8k_train", "alpaca", "b"]),
    ],
)
def test_a_column_about_something_else_is_no_split(prepare, write, name, values):
    data = prepare(write("d.csv", as_csv(records(**{name: lambda n: values[n % 3]}))))

    assert (sizes(data), data.report.unused_columns) == ((24, 6, 0), {"d.csv": [name]})


def test_a_rare_split_word_counts_only_as_a_whole_name(prepare, write, tmp_path):
    rows = records()
    for name, part in (
        ("course_evaluation_train", rows[:20]),
        ("val", rows[20:26]),
        ("eval", rows[26:]),
    ):
        write(f"d/{name}.csv", as_csv(part))

    data = prepare(tmp_path / "d")

    assert (sizes(data), data.warnings) == ((20, 6, 0), "Not read: eval.csv.")


def test_a_flag_marks_a_split(prepare, write):
    assert sizes(prepare(write("d.csv", as_csv(records(is_valid=lambda n: n >= 20))))) == (
        20,
        10,
        0,
    )


@pytest.mark.parametrize(
    ("split", "named"),
    [(lambda n: "train" if n < 2500 else "extra", "'extra'"), (lambda n: n % 5, "0, 1, 2, 3, 4")],
)
def test_a_split_that_cannot_be_placed_is_named(refusal, write, split, named):
    assert named in refusal(write("d.csv", as_csv(records(2600, split=split)))).message


@pytest.mark.parametrize("stand_in", [-1, "", "?"])
def test_an_unlabelled_test_set_is_left_out(prepare, write, stand_in):
    rows = records(
        split=lambda n: "train" if n < 20 else "test", label=lambda n: n % 2 if n < 20 else stand_in
    )

    data = prepare(write("d.csv", as_csv(rows)))

    assert (sizes(data), data.report.skipped, data.report.classes) == ((16, 4, 0), 0, ["0", "1"])
    assert "having no labels" in data.warnings


def test_a_key_that_first_appears_late_is_read(prepare, write):
    rows = records(2500)
    rows[-40:] = [row | {"meta": {"note": "x"}, "split": "test"} for row in rows[-40:]]

    data = prepare(write("d.jsonl", as_lines(rows)))

    assert data.report.test == 40
    assert data.report.unused_columns == {"d.jsonl": ["meta.note"]}


def test_no_role_takes_a_value_of_the_wrong_shape(prepare, write):
    rows = records()
    rows[0]["text"], rows[1]["label"] = [{"k": "v"}], [{"name": "bug"}]
    rows[2]["text"] = [{"type": "text", "text": "the inside"}]

    data = prepare(write("d.jsonl", as_lines(rows)))

    assert [reason[:9] for reason in data.problems.values()] == ["its text ", "its label"]
    assert all("nested value" in reason for reason in data.problems.values())
    assert ("the inside", "bug") in data.examples


@pytest.mark.parametrize("save", [as_lines, as_csv])
def test_a_list_of_one_label_is_that_label(prepare, write, save):
    data = prepare(write("d", save(records(label=lambda n: [CLASSES[n % 2]] * (n < 20)))))

    assert (data.report.classes, len(data.examples)) == ([*CLASSES], 20)
    assert "empty list of labels: 10 rows" in data.warnings


@pytest.mark.parametrize("cell", ["2024-03-{:02}", "{} Mar 2024"])
def test_a_column_without_words_is_not_taken_for_the_text(refusal, write, cell):
    rows = [{"label": CLASSES[n % 2], "when": cell.format(n + 1)} for n in range(20)]

    assert "no column of words" in refusal(write("d.csv", as_csv(rows))).message


@pytest.mark.parametrize("first", ["T-{}", "{}"])
@pytest.mark.parametrize("label", [3, 2024, "2024"])
def test_a_header_may_hold_a_number(prepare, write, first, label):
    rows = (f"{first.format(n)},late {n},{CLASSES[n % 2]},{CLASSES[n % 2]}\n" for n in range(20))
    table = write("d.csv", "".join(["ticket,Customer wrote,Team,2024\n", *rows]))

    data = prepare(table, columns={"text": 1, "label": label})

    assert (data.report.classes, len(data.examples)) == ([*CLASSES], 20)


def test_labels_that_differ_by_case_or_outer_spaces_are_one_class(prepare, write):
    labels = ["Bug", "Bug", "bug ", "refund", "refund", " REFUND"]

    data = prepare(write("d.jsonl", as_lines(records(label=lambda n: labels[n % 6]))))

    assert data.report.classes == ["Bug", "refund"]
    assert "'Bug' and 'bug '" in data.warnings


def test_the_letters_of_an_alphabet_keep_their_case(prepare, write):
    data = prepare(write("d.csv", as_csv(records(40, label=lambda n: "abcdeABCDE"[n % 10]))))

    assert len(data.report.classes) == 10


def test_what_is_held_out_is_kept_out_of_training(prepare, refusal, write):
    rows = records()
    train, test = write("a.csv", as_csv(rows)), write("b.csv", as_csv(rows[:4]))

    data = prepare(train, test_dataset=test)

    assert (sum(sizes(data)), data.report.skipped) == (30, 4)
    assert not {*data.splits["test"]} & {*data.splits["train"], *data.splits["validation"]}
    assert "Every training example" in refusal(train, validation_dataset=train).message


def test_a_split_has_a_seed_of_its_own(prepare, write):
    table = write("d.csv", as_csv(records()))

    def held_out(seed, split_seed):
        return prepare(table, split_seed=split_seed, hyperparameters={"seed": seed}).splits

    assert held_out(1, 5) == held_out(2, 5) == held_out(5, None) != held_out(1, None)


def test_a_drawn_split_keeps_groups_together(tmp_path):
    class Questions(DataKind):
        fields = ("input",)

        def open(self):
            [(split, source)] = sources_of(self.order)
            items = (Example("", {"input": b"%d" % n}, group=b"%d" % (n // 5)) for n in range(100))
            return [(Piece(source, source.path, split), items)]

    inputs, spec = Inputs(model=tmp_path, dataset=tmp_path), JobSpec(model="m", dataset="d")
    order = ValidateOrder(spec=spec, inputs=inputs, examples_dir=tmp_path / "out")

    take_the_road(Questions(order, lambda _: None))

    held = Split(order.examples_dir / "validation").read("input", range(20))
    assert set(np.bincount([int(each) // 5 for each in held])) == {0, 5}


def test_a_folder_from_save_to_disk_is_read(prepare, write, tmp_path):
    note = json.dumps({"info": {"features": {"label": {"names": CLASSES}}}})
    for split, rows in (("train", slice(24)), ("test", slice(24, 30))):
        table = pa.Table.from_pylist(
            records(label=lambda n: n % 2)[rows], metadata={"huggingface": note}
        )
        folder = write(f"d/{split}/state.json", "{}").parent
        with pa.ipc.new_stream(folder / "data-00000-of-00001.arrow", table.schema) as stream:
            stream.write_table(table)

    data = prepare(tmp_path / "d")

    assert (data.report.classes, data.report.test) == ([*CLASSES], 6)


def test_lists_of_paths_and_labels_are_read(prepare, write, photo, tmp_path):
    for number in range(13):
        write(f"d/images/my {number}.jpg", photo(number))
    for name, numbers in (("train", range(8)), ("val", range(8, 12))):
        write(f"d/{name}.txt", "".join(f"./images/my {n}.jpg {n % 2}\n" for n in numbers))

    data = prepare(tmp_path / "d", "image")

    assert (sizes(data), data.report.classes) == ((8, 4, 0), ["0", "1"])
    assert "no row names them: images/my 12.jpg" in data.warnings


@pytest.mark.parametrize(("name", "said"), [("credits", ["ann", "bo"]), ("train", [0, 1])])
def test_class_folders_keep_their_names_beside_a_list(prepare, write, photo, tmp_path, name, said):
    for n in range(10):
        write(f"d/{CLASSES[n % 2]}/{n}.jpg", photo(n))
    write(f"d/{name}.txt", "".join(f"{CLASSES[n % 2]}/{n}.jpg {said[n % 2]}\n" for n in range(10)))

    assert prepare(tmp_path / "d", "image").report.classes == [*CLASSES]


def test_one_split_may_be_a_table_beside_its_images(prepare, write, photo, tmp_path):
    for n in range(8):
        write(f"d/train/{CLASSES[n % 2]}/images/{n}.jpg", photo(n))
        write(f"d/val/images/{n}.jpg", photo(10 + n))
        write(f"d/test/images/{n}.jpg", photo(20 + n))
    write(
        "d/val/val_annotations.txt",
        "".join(f"{n}.jpg\t{CLASSES[n % 2]}\t0\t1\t9\t9\n" for n in range(8)),
    )

    data = prepare(tmp_path / "d", "image")

    assert (sizes(data), data.report.classes) == ((8, 8, 0), [*CLASSES])
    assert "no labels but 'images'" in data.warnings


def test_when_nothing_fits_the_message_says_what_is_there(refusal, write, tmp_path):
    for name in ("a.wav", "b.wav", "c.xml"):
        write(f"d/{name}", "x")

    assert "2 .wav files, 1 .xml file" in refusal(tmp_path / "d", "image").message


def write_everywhere(folder, rows):
    """Flat formats get a nested key as a dotted column, and a list as its joined text."""
    flat = [
        {"title": row["title"], "meta.body": " ".join(row["meta"]["body"]), "label": row["label"]}
        | {"late": row.get("late", "")}
        for row in rows
    ]
    (folder / "d.csv").write_text(as_csv(flat), newline="")
    (folder / "d.jsonl").write_text(as_lines(rows))
    (folder / "d.json").write_text(json.dumps({"data": rows}, indent=1))
    table = pa.Table.from_pylist([{"late": None} | row for row in rows])
    pq.write_table(table, folder / "d.parquet")
    with pa.ipc.new_file(folder / "d.arrow", table.schema) as file:
        file.write_table(table)
    book = openpyxl.Workbook()
    for values in (flat[0].keys(), *(row.values() for row in flat)):
        book.active.append([*values])
    book.save(folder / "d.xlsx")
    return sorted(folder.glob("d.*"))


WORDS = st.text('ab é,;|"雨\n', min_size=1, max_size=12).map(lambda text: f"x{text}y")


@settings(derandomize=True, deadline=None, database=None, max_examples=4)
@given(
    st.lists(
        st.tuples(WORDS, st.lists(WORDS, min_size=1, max_size=3), WORDS), min_size=3, max_size=8
    )
)
def test_every_format_gives_training_and_predicting_the_same_texts(
    prepare, tmp_path_factory, drawn
):
    usual = [(f"title {n}", ["a body"], None) for n in range(2010)]
    rows = [
        {"title": title, "meta": {"body": body}, "label": CLASSES[n % 2]}
        | ({"late": late} if late else {})
        for n, (title, body, late) in enumerate([*usual, *drawn])
    ]
    wanted = [
        " ".join(filter(None, [title, *body, late])) for title, body, late in [*usual, *drawn]
    ]

    for path in write_everywhere(tmp_path_factory.mktemp("formats"), rows):
        data = prepare(path, columns={"text": ["title", "meta.body", "late"], "label": "label"})
        job = SimpleNamespace(
            takes_images=False, resolved=SimpleNamespace(columns=data.columns, declaration=OF_TEXTS)
        )
        items = Gatherer(job, [], "utf-8", by_line=False).gather([str(path)], [])

        assert [item.instance for item in items.each()] == wanted, path.name
        assert sorted(text for text, _ in data.examples) == sorted(wanted), path.name


def test_labels_that_look_the_same_are_one_class(prepare, write):
    labels = ["red café", "red café", "red\u00a0café", "red cafe\u0301", "other"]
    rows = "".join(f"text {n},{labels[n % 5]}\n" for n in range(20))

    assert prepare(write("d.csv", f"text,label\n{rows}")).report.classes == ["other", "red café"]
