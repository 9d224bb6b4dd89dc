import os
import shutil
from pathlib import Path

import pytest

from hubtune.errors import NotFound
from hubtune.store.files.artifacts import DamagedFile
from hubtune.workers.fetch.snapshots import publish_snapshot, restore_snapshot
from tests.workers.fetch.host import SAVED_MODEL, read_files, tar_of, write_files


def publish(host, folder):
    return publish_snapshot(folder, host.settings, host.artifacts, lambda text: None)


def restore(host, digest):
    return restore_snapshot(digest, host.settings, host.artifacts, lambda text: None)


def stored(host, digest):
    return Path(host.settings.artifact_location, f"snapshots/{digest}.tar")


def test_another_host_gets_the_same_files(host, tmp_path):
    (host.saved_model / "assets").mkdir()
    (host.saved_model / "linked").symlink_to(host.saved_model / "saved_model.pb")
    write_files(host.saved_model, {".git/objects/a": b"history"})
    digest = publish(host, host.saved_model)
    shutil.rmtree(host.saved_model)
    host.set(home=tmp_path / "other", max_archive_files=1)
    folder = restore(host, digest)
    assert read_files(folder) == SAVED_MODEL | {"linked": b"graph"}
    assert (folder / "assets").is_dir()


def test_the_digest_depends_on_names_and_contents_alone(host):
    digest = publish(host, host.saved_model)
    inode = stored(host, digest).stat().st_ino
    copy = write_files(host.root / "copy", dict(reversed(SAVED_MODEL.items())))
    os.utime(copy / "saved_model.pb", (0, 0))
    (copy / "saved_model.pb").chmod(0o700)
    assert publish(host, copy) == digest
    assert stored(host, digest).stat().st_ino == inode
    others = [{"a": b"1"}, {"a": b"2"}, {"b": b"1"}, {"a/a": b"1"}]
    digests = {publish(host, write_files(host.root / str(n), f)) for n, f in enumerate(others)}
    assert len(digests) == len(others)


def test_the_publishers_copy_needs_no_store_and_outlives_edits_to_the_source(host):
    digest = publish(host, host.saved_model)
    (host.saved_model / "saved_model.pb").write_bytes(b"GRAPH")
    stored(host, digest).unlink()
    folder = restore(host, digest)
    assert read_files(folder) == SAVED_MODEL
    (folder / "saved_model.pb").unlink()
    with pytest.raises(NotFound):
        restore(host, digest)


@pytest.mark.parametrize(
    "damage",
    [
        lambda tar: tar.replace(b"graph", b"GRAPH"),
        lambda tar: tar[:1024],
        lambda tar: b"",
        lambda tar: tar_of({"../x": b""}),
        lambda tar: tar_of({"no/folder": b""}),
    ],
)
def test_a_damaged_snapshot_is_refused_and_the_next_job_repairs_it(host, damage):
    digest = publish(host, host.saved_model)
    stored(host, digest).write_bytes(damage(stored(host, digest).read_bytes()))
    shutil.rmtree(host.settings.cache_dir)
    with pytest.raises(DamagedFile):
        restore(host, digest)
    publish(host, host.saved_model)
    shutil.rmtree(host.settings.cache_dir)
    assert read_files(restore(host, digest)) == SAVED_MODEL
