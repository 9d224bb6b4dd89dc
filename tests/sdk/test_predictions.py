from datetime import date
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import pytest

import hubtune
from tests.sdk.relay import lose
from tests.sdk.trained import UNUSABLE


@pytest.fixture
def texts(service, relay):
    return relay.client.jobs.get(service.trained())


@pytest.fixture
def images(service):
    return service.client.jobs.get(service.trained("image_classification"))


def labels(outcomes):
    return [getattr(each, "label", None) for each in outcomes]


def test_a_prediction_is_the_routes_answer_with_attributes(texts):
    [prediction] = texts.predict("yes please")
    assert prediction == {"label": "yes", "scores": {"no": 0.25, "yes": 0.75}}
    assert (prediction.label, prediction.confidence, prediction.scores["no"]) == ("yes", 0.75, 0.25)
    assert texts.predict([]) == []


def test_a_string_is_a_file_only_to_an_image_model(texts, images, tmp_path):
    (path := tmp_path / "photo.jpg").write_text("yes")
    assert labels(images.predict([str(path), path, b"no"])) == ["yes", "yes", "no"]
    assert labels(texts.predict([str(path)])) == ["no"]


def test_any_number_keep_their_order_within_the_servers_limit(texts, service):
    wanted = ["yes" if number % 7 == 0 else "no" for number in range(200)]
    assert labels(texts.predict(iter(wanted))) == wanted
    assert [len(batch) for batch in service.asked] == [32] * 6 + [8]


def test_a_proxys_size_limit_is_found(texts, relay):
    relay.largest_body = 500
    outcomes = [*texts.predict_each(["yes" * 50] * 4 + ["no" * 500, "no"])]
    assert labels(outcomes) == ["yes"] * 4 + [None, "no"]
    assert outcomes[4].code == "limit_exceeded"


def test_an_unusable_instance_costs_only_itself(images, tmp_path):
    given = [b"yes", UNUSABLE.encode(), tmp_path / "absent.jpg", 7, b"no"]
    outcomes = [*images.predict_each(given)]
    assert labels(outcomes) == ["yes", None, None, None, "no"]
    assert outcomes[1].message == "It is not an image."
    assert "absent.jpg" in outcomes[2].message
    with pytest.raises(hubtune.Refusal, match="Instance 1 cannot be used") as refused:
        images.predict(given)
    assert refused.value.param == "instances.1"


def test_a_file_over_the_servers_limit_costs_only_itself(images):
    first, huge, last = images.predict_each([b"yes", bytes(20_000_000), b"no"])
    assert (first.label, huge.code, last.label) == ("yes", "limit_exceeded", "no")


def test_instances_are_read_as_they_are_needed(texts):
    endless = (f"yes {number}" for number in count())
    assert labels(islice(texts.predict_each(endless), 3)) == ["yes"] * 3


def test_a_lost_answer_is_asked_for_again(texts, relay):
    relay.spoil(f"/jobs/{texts.id}/predict", lose)
    assert labels(texts.predict(["yes", "no"])) == ["yes", "no"]


def test_a_whole_table_is_not_taken_for_its_column_names(texts):
    with pytest.raises(hubtune.Refusal, match="one of its columns"):
        texts.predict({"text": ["yes"]})


def test_a_passage_arrives_untouched_and_counts_towards_its_batch(service, tmp_path, monkeypatch):
    monkeypatch.setattr("hubtune.sdk.predictions.BATCH_BYTES", 150)
    job = service.client.jobs.get(service.trained("question_answering"))
    (path := tmp_path / "story.txt").write_bytes((story := " 😀\r\nAnn won.\r\n").encode())
    [found] = job.predict({"question": "Is it Ann?", "context": path})
    assert story[found.start : found.end] == found.answer == "Ann"

    job.predict([{"question": "Is it Ann?", "context": story}] * 3)
    assert [len(batch) for batch in service.asked] == [1, 2, 1]
    with pytest.raises(hubtune.Refusal, match="not a dict with 'question' and 'context'"):
        job.predict("Who won?")


def test_a_table_may_be_rows_a_frame_or_a_file(service, tmp_path):
    job = service.client.jobs.get(service.trained("table_question_answering"))
    rows = [("Ann", np.int64(3)), (date(2020, 1, 2), np.float32("nan"))]
    frame = SimpleNamespace(columns=["Name", 2020], itertuples=lambda index, name: iter(rows))
    (path := tmp_path / "years.csv").write_text("2019,2020\n1,2\n2019,2020\n3,4\n")
    tables = [frame, [{"Name": "Ann", 2020: 3}, {"Name": "2020-01-02"}], path, tmp_path / "gone"]

    *_, lost = job.predict_each({"question": "Ann?", "table": table} for table in tables)

    people = {"header": ["Name", "2020"], "rows": [["Ann", "3"], ["2020-01-02", ""]]}
    years = {"header": ["2019", "2020"], "rows": [["1", "2"], ["2019", "2020"], ["3", "4"]]}
    assert [each["table"] for each in service.asked[0]] == [people, people, years]
    assert "gone is not a file" in lost.message
