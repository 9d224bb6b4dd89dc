import inspect
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
from dataclasses import replace

import pytest

import hubtune
from hubtune.sdk.archive import FolderArchive
from hubtune.sdk.discovery import find_server
from hubtune.spec import Columns, Hyperparameters, JobSpec
from hubtune.store.lifecycle import jobs
from tests.api.service import SPEC
from tests.sdk.relay import lose

FILES = {"rose/1.jpg": b"one", "tulipe é/" + "n" * 120 + ".jpg": b"x" * 512, "empty.txt": b""}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def unpacked(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def test_local_paths_are_uploaded_and_uris_are_not(service, tmp_path):
    photos = write(tmp_path / "photos", FILES)
    job = service.client.jobs.create(
        model="resnet_18_imagenet",
        dataset=photos,
        test_dataset=str(photos / "rose/1.jpg"),
        validation_dataset=f"file://{photos}",
    )
    assert unpacked(service.uploaded(job.spec["dataset"])) == FILES
    assert service.uploaded(job.spec["test_dataset"]) == b"one"
    assert job.spec["validation_dataset"] == f"file://{photos}"
    assert job.spec["model"] == "resnet_18_imagenet"


def test_an_archive_depends_only_on_names_and_contents(tmp_path):
    plain = write(tmp_path / "plain", FILES)
    other = write(tmp_path / "other", dict(reversed(FILES.items())) | {".env": b"secret"})
    (other / "rose/1.jpg").rename(tmp_path / "elsewhere")
    (other / "rose/1.jpg").symlink_to(tmp_path / "elsewhere")
    (other / "rose/loop").symlink_to(other)
    os.utime(other / "empty.txt", (1, 1))
    content = b"".join(FolderArchive(plain).chunks())
    assert content == b"".join(FolderArchive(other).chunks())
    assert len(content) == FolderArchive(plain).size


def test_mistakes_are_refused_before_anything_is_uploaded(relay, tmp_path):
    photos = write(tmp_path / "photos", FILES)
    with pytest.raises(hubtune.Refusal, match="Did you mean `gpus`"):
        relay.client.jobs.create(SPEC["model"], photos, gpu=2)
    with pytest.raises(hubtune.Refusal, match="file:///") as refused:
        relay.client.jobs.create(SPEC["model"], photos, test_dataset="./missing")
    assert refused.value.param == "test_dataset"
    assert not relay.requests_for("/datasets")


def test_the_same_data_is_uploaded_once(relay, tmp_path):
    first, copy = (write(tmp_path / place / "once", FILES) for place in "ab")
    uris = [relay.client.jobs.create("m", path).spec["dataset"] for path in (first, first, copy)]
    assert (len(set(uris)), len(relay.requests_for("/datasets"))) == (1, 1)
    write(copy, {"rose/1.jpg": b"two"})
    assert relay.client.jobs.create("m", copy).spec["dataset"] not in uris


def test_an_upload_over_the_limit_names_it(service, tmp_path):
    with pytest.raises(hubtune.Refusal, match="HUBTUNE_MAX_UPLOAD_BYTES"):
        service.client.datasets.upload(write(tmp_path, {"big.csv": bytes(40_000_000)}) / "big.csv")


def test_a_lost_reply_makes_no_second_job_or_upload(relay, tmp_path):
    relay.spoil("/jobs", lose, lose)
    relay.spoil("/datasets", lose)
    job = relay.client.jobs.create("m", write(tmp_path / "lost", FILES), tags=["lost"])
    assert (len(relay.requests_for("/jobs")), len(relay.requests_for("/datasets"))) == (3, 1)
    assert [each.id for each in relay.client.jobs.list(tag="lost")] == [job.id]
    relay.spoil(f"/jobs/{job.id}/resume", lose)
    assert job.pause().resume().state == "validating"
    with pytest.raises(hubtune.Conflict):
        job.resume()


def test_a_newer_servers_tasks_and_names_are_accepted(service, relay):
    job_id = service.trained()
    new = {
        "task": "speech",
        "optimizer": "lion",
        "precision": "int8",
        "phases": [{"name": "search"}],
    }
    with service.changing(job_id) as (_, row):
        row.resolved = row.resolved | new
        row.result = row.result | {"per_class": {"yes": {"support": 2, "word_errors": 0.5}}}

    job = relay.client.jobs.get(job_id)

    assert (job.resolved.task, job.resolved.phases[0].name) == ("speech", "search")
    assert '"optimizer":"lion"' in job.model_dump_json()
    assert job.result.per_class["yes"].word_errors == 0.5


def test_a_newer_servers_fields_are_accepted(service, relay):
    def with_more(reply):
        body = json.loads(reply.body, object_hook=add_field)
        return replace(reply, body=json.dumps(body).encode())

    def add_field(found):
        is_record = {"id", "task", "train", "best_step", "name", "has_more"} & set(found)
        return found | {"added_later": {"a": 1}} if is_record else found

    job_id = service.trained()
    service.log(job_id, "a line")
    relay.rewrite = with_more
    job = relay.client.jobs.get(job_id).wait()
    assert (job.result.best_step, job.resolved.batch_size, job.data.train) == (3, 4, 8)
    assert [line.message for line in job.logs()] == ["a line"]
    assert [each.name for each in job.artifacts()] == ["saved_model.tar.gz"]
    assert [worker.name for worker in relay.client.workers.list()] == ["host"]


def test_the_start_of_an_id_is_enough_if_no_other_shares_it(service, monkeypatch):
    ids = iter(["feedbeef00000001", "feedbeef11111111"])
    monkeypatch.setattr(jobs, "new_id", lambda: next(ids))
    first, second = service.trained(), service.trained()
    monkeypatch.undo()
    assert service.client.jobs.get("feedbeef0").id == first
    with pytest.raises(hubtune.Refusal, match=f"{second}, {first}"):
        service.client.jobs.get("feedbeef")
    for missing in ("feedbeef2", "", "../workers", "%"):
        with pytest.raises(hubtune.NotFound):
            service.client.jobs.get(missing)
    service.add_artifact(second, "weights.safetensors", b"weights")
    for model in ("job://feedbeef1", service.client.jobs.get(second)):
        assert service.client.jobs.create(model, SPEC["dataset"]).spec["model"] == f"job://{second}"


def test_a_rerun_changes_only_what_is_named(service):
    settings = {"epochs": 3, "dropout": 0.5, "seed": 7}
    first = service.client.jobs.create(
        "m", "file:///data", gpus=2, name="first", validate_only=True, hyperparameters=settings
    )
    spec = first.rerun(name=None, hyperparameters={"epochs": 4, "dropout": None}).spec
    assert JobSpec(**spec) == JobSpec(
        model="m", dataset="file:///data", gpus=2, hyperparameters={"epochs": 4, "seed": 7}
    )


def test_jobs_page_by_themselves_and_only_as_needed(service, relay, monkeypatch):
    monkeypatch.setattr("hubtune.sdk.client.PAGE_JOBS", 2)
    newest_first = [service.submit(tags=["paged"]) for _ in range(5)][::-1]
    listed = relay.client.jobs.list(tag="paged")
    assert (next(listed).id, len(relay.requests)) == (newest_first[0], 1)
    assert [job.id for job in listed] == newest_first[1:]
    assert [job.id for job in relay.client.jobs.list(tag="paged", limit=3)] == newest_first[:3]


def test_the_fields_that_help_lists_are_the_specs(relay):
    for method in (relay.client.jobs.create, hubtune.Job.rerun):
        assert {*JobSpec.model_fields} <= {*inspect.signature(method).parameters}
    assert hubtune.Hyperparameters is Hyperparameters
    assert hubtune.Columns is Columns
    typed = {"hyperparameters": Hyperparameters(epochs=3), "columns": Columns(label="team")}
    spec = relay.client.jobs.create("hf://a/b", "https://example.com/a.csv", **typed).spec
    assert (spec["hyperparameters"]["epochs"], spec["columns"]["label"]) == (3, "team")


def test_a_wrong_key_is_not_tried_again(relay):
    with hubtune.Client(relay.url, "wrong") as client, pytest.raises(hubtune.Unauthorized):
        client.workers.list()
    assert len(relay.requests) == 1


def test_logs_page_by_themselves(service):
    job = service.client.jobs.create(**SPEC)
    lines = [str(number) for number in range(1200)]
    service.log(job.id, *lines)
    assert [line.message for line in job.logs()] == lines


def test_the_local_key_is_found_and_stays_on_this_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBTUNE_HOME", str(tmp_path))
    monkeypatch.delenv("HUBTUNE_URL", raising=False)
    monkeypatch.delenv("HUBTUNE_TOKEN", raising=False)
    write(tmp_path, {"token": b"local\n", "url": b"http://127.0.0.1:8123"})
    assert find_server(None, None) == ("http://127.0.0.1:8123", "local")
    assert find_server("https://gpus.example/", None) == ("https://gpus.example", None)
    with pytest.raises(hubtune.Refusal, match="HUBTUNE_URL"):
        find_server("localhost:8000", None)


def test_no_server_is_a_clear_error():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with (
            hubtune.Client(
                f"http://127.0.0.1:{reserved.getsockname()[1]}", "key", max_retries=0
            ) as client,
            pytest.raises(hubtune.Unavailable, match="hubtune serve"),
        ):
            client.workers.list()


def test_the_exports_exist_and_load_only_when_used():
    assert [getattr(hubtune, name).__name__ for name in hubtune.__all__] == hubtune.__all__
    code = "import sys, hubtune.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx2", "pydantic", "sqlalchemy", "tensorflow"} & set(loaded)
