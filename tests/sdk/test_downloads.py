import random

import pytest

import hubtune
from hubtune.reports import Evaluation
from tests.api.service import SPEC
from tests.sdk.relay import cut_after, lose
from tests.support.web import Reply

NAME = "model.tflite"
CONTENT = random.Random(0).randbytes(10_000)


@pytest.fixture
def job(service, relay):
    job_id = service.trained()
    service.add_artifact(job_id, NAME, CONTENT)
    return relay.client.jobs.get(job_id)


@pytest.fixture
def path(job):
    return f"/jobs/{job.id}/artifacts/{NAME}"


def ranges(relay, path):
    return [seen.headers["Range"] for seen in relay.requests_for(path)]


def break_off(job, relay, path, folder):
    relay.spoil(path, cut_after(4000), lambda _: Reply(403))
    with pytest.raises(hubtune.HubtuneError, match="403"):
        job.download(folder, artifact=NAME)
    [part] = folder.iterdir()
    assert part.name != NAME
    relay.requests.clear()
    return part


def test_the_saved_model_is_unpacked(job, tmp_path):
    folder = job.download(tmp_path / "new/model")
    assert sorted(each.name for each in folder.iterdir()) == ["saved_model.pb", "variables"]


def test_a_download_carries_on_from_each_break(job, relay, path, tmp_path):
    relay.spoil(path, cut_after(1000), lose, cut_after(2500))
    assert job.download(tmp_path, artifact=NAME).read_bytes() == CONTENT
    assert ranges(relay, path) == [None, "bytes=1000-", "bytes=1000-", "bytes=3500-"]
    assert [each.name for each in tmp_path.iterdir()] == [NAME]


def test_a_later_call_carries_on_and_a_whole_file_is_not_fetched_again(job, relay, path, tmp_path):
    break_off(job, relay, path, tmp_path)
    for _ in range(2):
        assert job.download(tmp_path, artifact=NAME).read_bytes() == CONTENT
    assert ranges(relay, path) == ["bytes=4000-"]


@pytest.mark.parametrize("size", [4000, 10_000, 20_000])
def test_a_damaged_part_is_fetched_afresh(job, relay, path, tmp_path, size):
    break_off(job, relay, path, tmp_path).write_bytes(bytes(size))
    assert job.download(tmp_path, artifact=NAME).read_bytes() == CONTENT


def test_a_proxy_that_ignores_ranges_does_no_harm(job, relay, path, tmp_path):
    relay.spoil(path, cut_after(1000), lambda _: Reply(200, CONTENT))
    assert job.download(tmp_path, artifact=NAME).read_bytes() == CONTENT


def test_wrong_bytes_replace_nothing(job, relay, path, tmp_path):
    (tmp_path / NAME).write_bytes(b"an older model")
    relay.spoil(path, lambda _: Reply(200, CONTENT[::-1]))
    with pytest.raises(hubtune.HubtuneError, match="SHA-256"):
        job.download(tmp_path, artifact=NAME)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"an older model"]


def test_what_cannot_be_downloaded_says_why(job, service, tmp_path):
    with pytest.raises(hubtune.NotFound, match=f"It has: {NAME}"):
        job.download(tmp_path, artifact="model.keras")
    with pytest.raises(hubtune.Conflict, match="validating"):
        service.client.jobs.create(**SPEC).download(tmp_path)


def test_the_evaluation_is_typed(job, service):
    evaluation = Evaluation(classes=["a", "b"], confusion=[(0, 1, 5)], mistakes=[])
    service.add_artifact(job.id, "evaluation.json", evaluation.model_dump_json().encode())
    assert job.evaluation() == evaluation
