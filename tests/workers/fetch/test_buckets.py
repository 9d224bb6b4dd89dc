import random

import pytest
import s3fs

from hubtune.errors import Unavailable
from hubtune.orders import ValidateOrder
from hubtune.spec import JobSpec
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.trainer.data.labelled.prepare import prepare_labelled
from hubtune.workers.fetch.inputs import data_limits
from hubtune.workers.fetch.snapshots import publish_snapshot, restore_snapshot
from hubtune.workers.fetch.sources import buckets
from tests.support.object_store import PUBLIC_BUCKET, running_object_store
from tests.support.tiny_data import write_images
from tests.support.web import Reply
from tests.workers.fetch.host import (
    PHOTOS,
    SAVED_MODEL,
    TABLE,
    read_files,
    tar_of,
    write_file,
    zip_of,
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with running_object_store(tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture
def bucket(store, host, monkeypatch):
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    bucket = store.new_bucket()
    host.set(data_roots=[str(host.root), bucket, f"s3://{PUBLIC_BUCKET}/", "s3://missing"])
    return bucket


def test_an_object_an_archive_a_prefix_and_a_model(host, store, bucket):
    for name, content in PHOTOS.items():
        store.put(f"{bucket}/photos/{name}", content)
    store.put(f"{bucket}/photos/empty/", b"")
    store.put(f"{bucket}/photos-old/a.jpg", b"old")
    for name, content in SAVED_MODEL.items():
        store.put(f"{bucket}/model/{name}", content)
    archive = store.put(f"{bucket}/photos.tgz", tar_of(PHOTOS, "gz"))
    for uri in (f"{bucket}/photos/", archive):
        assert read_files(host.dataset(uri)) == PHOTOS
    table = host.dataset(store.put(f"{bucket}/my [1]*.csv", TABLE))
    assert (table.name, table.read_bytes()) == ("my [1]*.csv", TABLE)
    assert read_files(host.model(f"{bucket}/model/saved_model.pb")) == SAVED_MODEL


def test_a_change_under_the_prefix_is_fetched(host, store, bucket):
    store.put(f"{bucket}/a", b"one")
    first = host.dataset(bucket)
    assert host.dataset(bucket) == first
    store.put(f"{bucket}/a", b"two")
    store.put(f"{bucket}/empty", b"")
    assert read_files(host.dataset(bucket)) == {"a": b"two", "empty": b""}


def test_a_broken_download_resumes_and_never_joins_two_versions(host, store, bucket, monkeypatch):
    content, starts = random.Random(0).randbytes(3000), []
    uri = store.put(f"{bucket}/a", content)
    read = buckets._Bucket._read

    def reading(self, item, start, end):
        starts.append(start)
        if starts == [0, 1000]:
            raise ConnectionResetError
        if len(starts) == 6:
            store.put(uri, content)
        return read(self, item, start, end)

    monkeypatch.setattr(buckets, "RANGE_BYTES", 1000)
    monkeypatch.setattr(buckets._Bucket, "_read", reading)
    host.set(download_tries=1)
    host.error("download_failed", kind=Unavailable, dataset=uri)
    assert host.dataset(uri).read_bytes() == content
    assert starts == [0, 1000, 1000, 2000]
    store.put(uri, bytes(3000))
    assert "changed" in host.error("download_failed", kind=Unavailable, dataset=uri)


@pytest.mark.full
def test_missing_denied_public_and_too_large(host, store, bucket, monkeypatch):
    private, public = (store.put(f"{b}/a.csv", TABLE) for b in (bucket, f"s3://{PUBLIC_BUCKET}"))
    host.error("dataset_not_found", dataset=f"{bucket}/b.csv")
    host.error("model_not_found", model="s3://missing/model")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    host.error("access_denied", dataset=private)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    host.error("access_denied", dataset=private)
    host.set(max_download_bytes=5)
    host.error("limit_exceeded", dataset=public)
    host.set(max_download_bytes=len(TABLE))
    assert host.dataset(public).read_bytes() == TABLE


def test_snapshots_travel_through_a_bucket_whose_prefix_jobs_cannot_read(
    host, store, bucket, tmp_path
):
    host.set(artifact_url=f"{bucket}/hubtune")
    s3fs.S3FileSystem.clear_instance_cache()
    artifacts = ArtifactStore(host.settings.artifact_location)
    digest = publish_snapshot(host.saved_model, host.settings, artifacts, print)
    host.set(home=tmp_path / "other")
    assert read_files(restore_snapshot(digest, host.settings, artifacts, print)) == SAVED_MODEL
    s3fs.S3FileSystem.clear_instance_cache()
    store.put(f"{bucket}/a.csv", TABLE)
    host.error("path_not_allowed", dataset=f"{bucket}/hubtune/snapshots")
    assert read_files(host.dataset(bucket)) == {"a.csv": TABLE}


def test_the_roots_are_checked_before_any_request(host, web, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    host.set(data_roots=[str(host.root), "s3://b/team"])
    for uri in ("s3://b", "s3://b/team-2/a", "s3://b2/team/a", "S3A://b/other"):
        host.error("path_not_allowed", dataset=uri)
    host.error("invalid_uri", dataset="s3://b/team/../other")
    assert web.requests == []


def test_a_store_that_is_away_may_come_back(host, web, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    host.set(data_roots=[str(host.root), "s3://b"], download_tries=1)
    web.add_reply("/b", Reply(503))
    host.error("download_failed", kind=Unavailable, dataset="s3://b")
    assert web.requests


def test_photos_give_the_same_examples_however_they_arrive(host, store, bucket, tmp_path):
    folder = write_images(host.root / "photos", 5)
    photos = read_files(folder)
    rows = [f"{folder / name},{name.split('/')[0]}\n" for name in reversed(photos)]
    wrapped = {f"My photos/{name}": content for name, content in photos.items()}
    forms = [
        folder,
        write_file(host.root / "photos.zip", zip_of(wrapped | {"__MACOSX/._a": b"litter"})),
        store.put(f"{bucket}/photos.tar.gz", tar_of(photos, "gz")),
        write_file(host.root / "paths.csv", "".join(["path,label\n", *rows]).encode()),
    ]

    def examples(number, uri):
        order = ValidateOrder(
            spec=JobSpec(model="unused", dataset=str(uri)),
            inputs=host.fetch(dataset=uri),
            examples_dir=tmp_path / str(number),
            limits=data_limits(host.settings),
        )
        assert prepare_labelled(order, "image", lambda text: None).report.train == 12
        return {k: v for k, v in read_files(order.examples_dir).items() if "origin" not in k}

    first, *others = [examples(number, uri) for number, uri in enumerate(forms)]
    assert others == [first] * 3
