import io
import os
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import hubtune
from hubtune.errors import ErrorInfo
from hubtune.sdk.archive import FolderArchive
from hubtune.sdk.discovery import find_server
from tests.api.service import SPEC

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


def test_mistakes_are_refused_before_anything_is_uploaded(service, tmp_path):
    photos = write(tmp_path / "photos", FILES)
    with pytest.raises(hubtune.Refusal, match="Did you mean `gpus`"):
        service.client.jobs.create(SPEC["model"], photos, gpu=2)
    with pytest.raises(hubtune.Refusal, match="file:///") as refused:
        service.client.jobs.create(SPEC["model"], photos, test_dataset="./missing")
    assert refused.value.param == "test_dataset"
    assert not service.artifacts.exists("uploads")


def test_wait_raises_the_cause(service):
    job = service.client.jobs.create(**SPEC)
    with pytest.raises(TimeoutError):
        job.wait(timeout=0)
    service.move(job.id, "failed", error=ErrorInfo(code="too_few_classes", message="One class."))
    with pytest.raises(hubtune.JobFailed, match="One class") as failed:
        job.wait()
    assert (failed.value.code, job.state) == ("too_few_classes", "failed")
    with pytest.raises(hubtune.JobFailed, match="cancelled"):
        service.client.jobs.create(**SPEC).cancel().wait()


def test_waiting_and_following_carry_on_through_a_restart(service):
    job = service.client.jobs.create(**SPEC)
    events = service.client.jobs.get(job.id).events(follow=True)
    assert next(events).id == 1
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(job.wait, 60, progress=False)
        service.stop()
        following = pool.submit(lambda: [event.id for event in events])
        service.start()
        service.move(job.id, "queued", "running")
        service.succeed(job.id)
        assert waiting.result().result.metrics["accuracy"] == 0.875
        assert following.result() == [2, 3, 4]


def test_logs_page_by_themselves(service):
    job = service.client.jobs.create(**SPEC)
    lines = [str(number) for number in range(1200)]
    service.log(job.id, *lines)
    assert [line.message for line in job.logs()] == lines


def test_a_download_is_unpacked_unless_it_is_damaged(service, tmp_path):
    job = service.client.jobs.create(**SPEC)
    with pytest.raises(hubtune.Conflict):
        job.download(tmp_path / "model")
    stored = service.settings.home / "artifacts" / service.succeed(job.id)
    assert sorted(p.name for p in job.download(tmp_path / "model").iterdir()) == [
        "saved_model.pb",
        "variables",
    ]
    assert job.download(tmp_path, artifact=stored.name).read_bytes() == stored.read_bytes()
    stored.write_bytes(stored.read_bytes()[::-1])
    with pytest.raises(hubtune.HubtuneError, match="SHA-256"):
        job.download(tmp_path / "damaged")
    assert not [*(tmp_path / "damaged").iterdir()]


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
            hubtune.Client(f"http://127.0.0.1:{reserved.getsockname()[1]}", "key") as client,
            pytest.raises(hubtune.Unavailable, match="hubtune serve"),
        ):
            client.workers.list()


def test_the_exports_exist_and_load_only_when_used():
    assert [getattr(hubtune, name).__name__ for name in hubtune.__all__] == hubtune.__all__
    code = "import sys, hubtune.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx2", "pydantic", "sqlalchemy", "tensorflow"} & set(loaded)
