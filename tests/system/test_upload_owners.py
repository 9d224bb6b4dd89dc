"""Revision 0004, which gives the admin the uploads that schema 0001 stored with no row."""

import json
from contextlib import closing

import pytest

from hubtune.errors import Refusal
from hubtune.store.files import uploads
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import require_current, upgrade
from tests.system.test_upgrade import RELEASED, load

DIGEST = "a" * 64


@pytest.fixture
def database(store_settings):
    with closing(Database(store_settings)) as database:
        load(database, "0002", json.loads((RELEASED / "0002.json").read_text())["rows"])
        yield database


def listed(database):
    with database.read() as session:
        page = uploads.listed(session, None, after=None, limit=100)
    return [(each.owner, each.uri, each.size) for each in page.data if each.sha256 == DIGEST]


def test_only_whole_files_with_no_owner_go_to_the_admin(database, store_settings, tmp_path):
    store = ArtifactStore(store_settings.artifact_location)
    (file := tmp_path / "file").write_text("a,b")
    for name in ("données.csv", "anas.csv", f".{'0' * 32}.partial"):
        store.put(uploads.key_of(DIGEST, name), file)
    with database.write() as session:
        uploads.add(session, DIGEST, "anas.csv", 3, "ana")

    upgrade(database)

    assert listed(database) == [
        ("admin", uploads.uri_of(DIGEST, "données.csv"), 3),
        ("ana", uploads.uri_of(DIGEST, "anas.csv"), 3),
    ]


@pytest.mark.parametrize("mount_point_exists", [False, True])
def test_a_store_that_is_not_mounted_stops_the_upgrade(
    database, store_settings, mount_point_exists
):
    if mount_point_exists:
        (store_settings.home / "artifacts").mkdir(parents=True)

    with pytest.raises(Refusal, match="HUBTUNE_ARTIFACT_URL"):
        upgrade(database)

    with pytest.raises(Refusal, match="hubtune db upgrade"):
        require_current(database)
