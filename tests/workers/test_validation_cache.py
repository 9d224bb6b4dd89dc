"""A job may reuse an earlier one's reading only if nothing that was read has changed."""

import os
import shutil

import pytest

from hubtune.orders import ValidateOrder
from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.workers.attempt.validation_cache import CachedValidation, find, keep, key_of
from hubtune.workers.fetch.progress import Progress


@pytest.fixture
def key(tmp_path):
    for name in ("model/weights", "data/a/1.txt", "data/b/1.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("one")

    def make(limits=None, **fields):
        order = ValidateOrder(
            spec=JobSpec(model="m", dataset="d", **fields),
            inputs={"model": tmp_path / "model", "dataset": tmp_path / "data"},
            examples_dir=tmp_path / os.urandom(4).hex(),
            limits=limits or {},
        )
        return key_of(order, Progress())

    return make


def test_training_settings_and_linking_the_model_keep_the_key(key, tmp_path):
    before = key()
    (tmp_path / "snapshot").hardlink_to(tmp_path / "model/weights")

    assert before is not None
    assert key(gpus=4, name="x", hyperparameters={"learning_rate": 1, "epochs": 9}) == before


@pytest.mark.parametrize(
    "fields",
    [
        {"hyperparameters": {"seed": 1}},
        {"hyperparameters": {"max_length": 9}},
        {"hyperparameters": {"fine_tune": False}},
        {"columns": {"label": 0}},
        {"validation_dataset": 0.5},
        {"encoding": "cp1252"},
        {"limits": {"readable_roots": []}},
    ],
)
def test_a_setting_that_is_read_changes_the_key(key, fields):
    assert key(**fields) != key()


def rewrite_keeping_size_and_date(path):
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda top: rewrite_keeping_size_and_date(top / "data/a/1.txt"),
        lambda top: (top / "data/a/1.txt").rename(top / "data/b/2.txt"),
        lambda top: (top / "data/b/1.txt").unlink(),
        lambda top: (top / "model/weights").write_text("others"),
    ],
)
def test_a_changed_file_changes_the_key(key, tmp_path, change):
    before = key()
    change(tmp_path)
    assert key() != before


def test_a_linked_folder_is_not_followed(key, tmp_path):
    (tmp_path / "data/c").symlink_to(tmp_path / "model")
    assert key() is None


def test_equal_examples_are_kept_once_and_missed_if_deleted(tmp_path):
    settings = Settings(home=tmp_path / "home")
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "input.bin").write_text("same")
        keep(name, CachedValidation({"of": name}, tmp_path / name), settings, Progress())

    first, second = (find(name, settings, Progress()) for name in "ab")

    assert (first.inspection, second.inspection) == ({"of": "a"}, {"of": "b"})
    assert [*settings.cache_dir.rglob("input.bin")] == [second.examples / "input.bin"]
    shutil.rmtree(first.examples)
    assert find("a", settings, Progress()) is None
