"""Revision 0004, which gives the admin the uploads that schema 0001 stored with no row."""

import json
from contextlib import closing

import pytest
from s3fs import S3FileSystem

from hubtune.errors import Refusal
from hubtune.store.files import uploads
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import require_current, upgrade
from tests.support.object_store import running_object_store
from tests.system.test_upgrade import RELEASED, load

DIGEST = "a" * 64


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.full)])
def settings(request, store_settings, tmp_path, monkeypatch):
    if request.param == "folder":
        yield store_settings
        return
    with running_object_store(tmp_path) as store:
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        yield store_settings.model_copy(update={"artifact_url": store.new_bucket()})
    S3FileSystem.clear_instance_cache()  # It would keep this server's address.


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        load(database, "0002", json.loads((RELEASED / "0002.json").read_text())["rows"])
        yield database


def listed(database):
    with database.read() as session:
        page = uploads.listed(session, None, after=None, limit=100)
    return [(each.owner, each.uri, each.size) for each in page.data if each.sha256 == DIGEST]


def test_only_whole_files_with_no_owner_go_to_the_admin(database, settings, tmp_path):
    store = ArtifactStore(settings.artifact_location)
    (file := tmp_path / "file").write_text("a,b")
    for name in ("données.csv", "anas.csv", f".{'0' * 32}.partial"):
        store.put(uploads.key_of(DIGEST, name), file)
    store.put(json.loads((RELEASED / "0002.json").read_text())["rows"]["artifacts"][0]["key"], file)
    with database.write() as session:
        uploads.add(session, DIGEST, "anas.csv", 3, "ana")

    upgrade(database)

    assert listed(database) == [
        ("admin", uploads.uri_of(DIGEST, "données.csv"), 3),
        ("ana", uploads.uri_of(DIGEST, "anas.csv"), 3),
    ]


@pytest.mark.parametrize("mount_point_exists", [False, True])
def test_a_store_that_is_not_mounted_stops_the_upgrade(database, settings, mount_point_exists):
    if mount_point_exists:
        (settings.home / "artifacts/lost+found").mkdir(parents=True)

    with pytest.raises(Refusal, match="HUBTUNE_ARTIFACT_URL"):
        upgrade(database)

    with pytest.raises(Refusal, match="hubtune db upgrade"):
        require_current(database)
