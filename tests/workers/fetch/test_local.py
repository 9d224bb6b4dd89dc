import hashlib
import os

import pytest

from hubtune.workers.fetch.inputs import data_limits
from tests.workers.fetch.host import (
    PHOTOS,
    SAVED_MODEL,
    TABLE,
    read_files,
    tar_of,
    write_file,
    write_files,
    zip_of,
)


def test_paths_and_file_uris_are_read_in_place(host):
    folder = write_files(host.root / "my photos #1", PHOTOS)
    for uri in (folder, f"{folder}/", folder.as_uri(), f"file://localhost{folder}"):
        assert host.dataset(uri) == folder
    inputs = host.fetch(validation_dataset=folder, test_dataset=host.table)
    assert (inputs.validation_dataset, inputs.test_dataset) == (folder, host.table)
    assert host.cached_files() == []


def test_paths_outside_the_roots_are_refused_whether_or_not_they_exist(host, tmp_path):
    secret = write_file(tmp_path / "data-private/a.csv", TABLE)
    (host.root / "link").symlink_to(secret.parent)
    paths = [secret, secret.as_uri(), tmp_path / "missing", host.root / "link/a.csv"]
    for path in [*paths, host.root / "../data-private", f"file://{host.root}/%2e%2e/data-private"]:
        assert "HUBTUNE_DATA_ROOTS" in host.error("path_not_allowed", dataset=path)
    assert host.dataset(secret, confined=False) == secret


def test_the_services_own_files_are_hidden_inside_a_root(host):
    host.set(artifact_url=(host.root / "store").as_uri())
    hidden = [host.settings.home, host.root / "store"]
    for folder in hidden:
        assert "HUBTUNE_HOME" in host.error("path_not_allowed", dataset=folder / "token")
    limits = data_limits(host.settings)
    assert (limits.readable_roots, limits.hidden_roots) == ([host.root], hidden)
    assert data_limits(host.settings, confined=False).readable_roots is None


def test_a_models_links_stay_inside_the_roots(host, tmp_path):
    (host.saved_model / "inside").symlink_to(host.table)
    (host.saved_model / "loop").symlink_to(".")
    assert host.model(host.saved_model) == host.saved_model
    (host.saved_model / "variables/outside").symlink_to(write_file(tmp_path / "secret", b"x"))
    assert "variables/outside" in host.error("path_not_allowed", model=host.saved_model)


def test_relative_paths_need_the_users_own_machine(host, monkeypatch):
    monkeypatch.chdir(host.root)
    monkeypatch.setenv("HOME", str(host.root))
    host.error("invalid_uri", dataset="table.csv")
    inputs = host.fetch(model="model", dataset="~/table.csv", confined=False)
    assert (inputs.model, inputs.dataset) == (host.saved_model, host.table)


def test_what_is_missing_or_no_uri_says_so(host):
    os.mkfifo(host.root / "pipe")
    host.error("model_not_found", model=host.root / "missing")
    host.error("dataset_not_found", test_dataset=host.table / "below")
    host.error("dataset_not_found", dataset=host.root / ("x" * 300))
    for uri in (host.root / "pipe", "ftp://a.test/b", "file://a.test/b", "file:///a%00b", "s3://"):
        host.error("invalid_uri", dataset=uri)
    assert "hf://timm/resnet18" in host.error("invalid_uri", model="timm/resnet18")


def test_a_model_is_found_under_wrappers_and_from_its_main_file(host):
    wrapped = {f"export/1/{name}": content for name, content in SAVED_MODEL.items()}
    archive = write_file(host.root / "m.zip", zip_of(wrapped | {"__MACOSX/config.json": b""}))
    assert read_files(host.model(archive)) == SAVED_MODEL
    assert host.model(host.saved_model / "saved_model.pb") == host.saved_model


def test_what_is_no_model_or_several_is_described(host):
    assert "table.csv" in host.error("invalid_model", model=host.table)
    assert "roses" in host.error("invalid_model", model=write_files(host.root / "p", PHOTOS))
    two = write_files(host.root / "two", {"1/saved_model.pb": b"", "2/saved_model.pb": b""})
    assert "2 models: 1, 2" in host.error("invalid_model", model=two)


def test_a_rewritten_archive_is_unpacked_again_beside_the_old_copy(host):
    archive = write_file(host.root / "a.tar", tar_of({"a": b"1"}))
    first = host.dataset(archive)
    assert host.dataset(archive) == first
    write_file(host.root / "new.tar", tar_of({"a": b"2"})).replace(archive)
    assert (read_files(host.dataset(archive)), read_files(first)) == ({"a": b"2"}, {"a": b"1"})


def upload(host, name, content):
    sha256 = hashlib.sha256(content).hexdigest()
    host.artifacts.put(f"uploads/{sha256}/{name}", write_file(host.root / "sent", content))
    return f"upload://{sha256}/{name}"


def test_uploads(host):
    table = host.dataset(upload(host, "my 100% table.csv", TABLE))
    assert (table.name, table.read_bytes()) == ("my 100% table.csv", TABLE)
    assert read_files(host.model(upload(host, "m.tar", tar_of(SAVED_MODEL)))) == SAVED_MODEL
    host.error("dataset_not_found", dataset=f"upload://{'0' * 64}/a.csv")


@pytest.mark.parametrize("uri", ["upload://abc/a", f"upload://{'0' * 64}/..", "upload://../token"])
def test_an_upload_uri_reaches_only_uploads(host, uri):
    host.error("invalid_uri", dataset=uri)


def test_a_damaged_upload_is_not_used(host):
    uri = upload(host, "a.csv", TABLE)
    host.artifacts.put(uri.replace("upload://", "uploads/"), write_file(host.root / "b", b"other"))
    host.error("checksum_mismatch", dataset=uri)
