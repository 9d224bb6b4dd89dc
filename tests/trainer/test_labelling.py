"""The three tasks that label tokens: offsets, windows, published heads and scores."""

import json
from itertools import pairwise

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from hubtune.events import Finished
from hubtune.orders import TUNED_WEIGHTS
from tests.support import tapas_reference
from tests.support.hub_builders import write_checkpoint
from tests.trainer.data.records import prepared

FORK = "tests.trainer.labelling_in_fork"


@pytest.mark.parametrize(
    "tokenizer",
    ["bert", *(pytest.param(n, marks=pytest.mark.full) for n in ("roberta", "xlm_roberta"))],
)
def test_offsets_hold_through_accents_emoji_cjk_and_window_edges(forks, tokenizer):
    found = forks.call(f"{FORK}:round_trips", tokenizer)

    planted = found["planted"]
    assert found["windows"] > len(planted) + 50
    assert [(each["answer"], each["start"]) for each in found["answers"][:3]] == [
        ("", None),
        ("yes", None),
        ("no", None),
    ]
    for (text, *span), answer in [*zip(planted, found["answers"], strict=True)][3:]:
        assert (answer["answer"], [answer["start"], answer["end"]]) == (text[slice(*span)], span)
    for (text, *span), own in zip(planted, found["entities"], strict=True):
        marked = [
            (each["label"], each["text"], each["start"], each["end"]) for each in own["entities"]
        ]
        assert marked == [("b", text[slice(*span)], *span)]

    noisy = zip(planted, found["noisy answers"], found["noisy entities"], strict=True)
    for (text, *_), answer, own in noisy:
        assert 0 <= answer["score"] <= 1
        if answer["start"] is not None:
            assert (
                text[answer["start"] : answer["end"]]
                == answer["answer"]
                == answer["answer"].strip()
                != ""
            )
        assert all(
            text[each["start"] : each["end"]] == each["text"] != "" for each in own["entities"]
        )
        assert all(one["end"] <= other["start"] for one, other in pairwise(own["entities"]))


def test_a_question_comes_before_its_earlier_turns_and_the_earliest_are_lost(forks):
    history = [("rain", "snow"), ("goal", "team")]

    roomy, tight = (forks.call(f"{FORK}:conversation", "soup", history, n) for n in (32, 16))

    assert roomy == [["soup", "goal", "team", "rain", "snow"], False]
    assert tight == [["soup", "goal", "team"], True]


def test_scores_are_those_of_the_official_scorers_and_seqeval(forks, tmp_path):
    """The figures come from SQuAD 2.0's script, CoQA's, and seqeval's default mode."""
    answers = [
        ("The Eiffel tower.", ["eiffel  Tower"], False),
        ("in Paris, France", ["Paris", "France and Spain"], False),
        ("", [], False),
        ("Paris", [], False),
        ("", ["unknown"], True),
        ("red ball", ["red ball", "a ball", "ball", "blue"], True),
    ]
    sentences = "Ann B-PER\nLee I-PER\nsaw O\nU.S. B-LOC\n\nRome B-LOC\nand O\nOslo B-LOC\n"
    (tmp_path / "dev.conll").write_text(sentences)
    (tmp_path / "train.conll").write_text("Bo B-PER\nran O\n\nto O\nRome B-LOC\n")
    split = prepared("entities", tmp_path).folder / "validation"
    # As tags: B-PER O O B-LOC, and B-LOC B-PER B-LOC.
    entities = {
        "Ann Lee saw U.S.": [(0, 3, "PER"), (12, 15, "LOC")],
        "Rome and Oslo": [(0, 4, "LOC"), (5, 8, "PER"), (9, 13, "LOC")],
    }

    of_answers, of_entities = forks.call(f"{FORK}:scores", answers, split, entities)

    expected = [[1, 1], [0.5, 0], [1, 1], [0, 0], [1, 1], [11 / 12, 0.75]]
    np.testing.assert_allclose(of_answers, expected)
    assert of_entities == pytest.approx({"precision": 0.6, "recall": 0.75, "f1": 2 / 3, "loss": 0})


def test_tapas_reads_a_table_and_scores_it_as_transformers_does(forks, tmp_path):
    wanted = json.loads(tapas_reference.FILE.read_text())
    tapas_reference.write_tapas(tmp_path, wanted["config"], wanted["shapes"])
    asked = tapas_reference.QUESTION, tapas_reference.GRID, tapas_reference.PREVIOUS

    found = forks.call(f"{FORK}:tapas", tmp_path, *asked)

    assert (found["ids"], found["types"]) == (wanted["ids"], wanted["types"])
    for name in ("cells", "columns", "operations"):
        np.testing.assert_allclose(found[name], wanted[name], atol=2e-5)


NUMBERS = {
    "1,234": 1234,
    "1,5": 1.5,
    "1.234,56": 1234.56,
    "-3.5 km": -3.5,
    "$1,200": 1200,
    "3rd": 3,
    "12\u20133": 12,
    "(\u22124)": -4,
    "1:23.5": 83.5,
    "1:02:03": 3723,
    "A1": -1,
    "": -1,
    "March 3, 1999": 19990303,
    "3 Mar": 303,
    "2020-01-05": 20200105,
    "Mayor 3": 3,
    "1 234,5": 1234.5,
    "12\u00a0500": 12500,
    "1.234.567": 1234567,
    "1.2E+06": 1.2e6,
    "(1,200)": -1200,
    "(4)": 4,
    "1,00,000": 1e5,
    "2020/01/13": 20200113,
    "1/13/2020": 20200113,
    "1.234.567.890.123.456.789.012,5": -1,
    "2020-01-05T10:00": 20200105,
}


@pytest.fixture(scope="module")
def tables(forks):
    grid = [["a", "b"], ["x", "100"], ["y", "250"], ["x", "1,000"]]
    long_grid = [["the", "goal"], *([f"r{row}", f"{row}a"] for row in range(300))]
    answers = ["y", "x", "1350", "450", "3"]
    return forks.call(f"{FORK}:tables", [*NUMBERS], grid, answers, long_grid, "and r280?")


def test_cells_are_read_as_numbers_durations_and_dates(tables):
    assert dict(zip(NUMBERS, tables["values"], strict=True)) == NUMBERS


def test_the_loss_finds_the_cells_and_the_operation_from_the_answer_alone(tables):
    learnt = tables["learnt"]

    assert [each["aggregation"] for each in learnt] == ["none", "none", "sum", "average", "count"]
    assert [each["answer"] for each in learnt[2:]] == ["1350", "450", "3"]
    assert learnt[0]["cells"] == [[1, 0]]
    assert {*learnt[1]["answer"].split(", ")} == {"x"}


def test_a_long_table_keeps_the_rows_that_fit_the_question_and_counts_the_loss(tables):
    assert 280 in tables["kept"]
    assert 260 not in tables["kept"]
    assert tables["width"] <= 96
    assert tables["tally"] == {"table": 2, "answer": 1, "question": 0}


def test_a_published_taggers_columns_follow_their_names(forks, tmp_path):
    tags = dict(enumerate(["B-PER", "O", "I-PER"]))
    write_checkpoint(
        "bert",
        folder := tmp_path / "m",
        architectures=["BertForTokenClassification"],
        id2label=tags,
    )
    own = load_file(folder / "model.safetensors")["classifier.bias"]

    is_fitted, bias = forks.call(f"{FORK}:tag_head", folder, ["per"])

    assert is_fitted
    np.testing.assert_allclose(bias, own[[1, 0, 2]])


@pytest.mark.full
@pytest.mark.parametrize("data", ["passages", "table_questions", "entities"])
def test_a_later_job_goes_on_from_the_head_of_an_earlier_one(trainers, tiny_data, tmp_path, data):
    write_checkpoint("roberta", folder := tmp_path / "m")
    first = trainers.train(trainers.validate(folder, getattr(tiny_data, data), epochs=2))
    first.last(Finished).artifacts["weights.safetensors"].rename(folder / TUNED_WEIGHTS)

    validated = trainers.validate(folder, getattr(tiny_data, data), epochs=1, fine_tune=False)
    later = trainers.train(validated)

    assert later.result.metrics_before == pytest.approx(first.result.metrics, abs=1e-4)


@pytest.mark.full
def test_a_published_span_head_is_scored_before_tuning(trainers, tiny_data, tmp_path):
    write_checkpoint("bert", folder := tmp_path / "m", architectures=["BertForQuestionAnswering"])
    weights = load_file(folder / "model.safetensors")
    head = {f"qa_outputs.{each}": weights[f"classifier.{each}"][:2] for each in ("weight", "bias")}
    save_file(weights | head, folder / "model.safetensors")

    run = trainers.train(trainers.validate(folder, tiny_data.passages, epochs=1))

    assert run.resolved.own_head
    assert run.result.metrics_before.keys() == {"f1", "exact_match", "loss"}


@pytest.mark.full
@pytest.mark.parametrize("data", ["passages", "table_questions", "entities"])
def test_mixed_precision_trains_as_float32_does(trainers, tiny_models, tiny_data, data):
    model, data = tiny_models.hub_bert, getattr(tiny_data, data)
    validated = trainers.validate(model, data, epochs=1, precision="float32")

    plain, mixed = (
        trainers.train(validated, export=False, changes={"precision": each})
        for each in ("float32", "mixed_bfloat16")
    )

    assert mixed.losses != plain.losses
    assert mixed.losses == pytest.approx(plain.losses, rel=0.05)


@pytest.mark.full
def test_a_language_model_still_learns_to_write_the_answers(trainers, tiny_models, tiny_data):
    spec = {"max_skipped_share": 1}
    run = trainers.validate(tiny_models.hub_flan, tiny_data.passages, spec=spec)

    assert run.resolved.task == "text_to_text"


def test_rows_that_fit_two_tasks_are_refused_by_both_names(trainers, tiny_models, tmp_path):
    rows = (f"who {n},Ann ran {n},Ann,{'ab'[n % 2]}\n" for n in range(20))
    (table := tmp_path / "t.csv").write_text("".join(["question,context,answer,category\n", *rows]))

    error = trainers.validate(tiny_models.hub_bert, table).error

    assert error.hint == "Set `task` to question_answering or text_classification."
