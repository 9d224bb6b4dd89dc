"""A worker as it runs by default: its trainers are forks, and it remembers what it has read."""

import shutil

import psutil
import pytest

from hubtune.settings import Settings
from tests.support.cluster import running_cluster

ENDLESS = {
    "head_epochs": 0,
    "epochs": 50_000,
    "patience": 0,
    "batch_size": 4,
    "checkpoint_every_steps": 50,
}


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def warm(request, tiny_models, tiny_data):
    usual = Settings.model_fields["trainer_command"].default
    with running_cluster(request, "embedded", trainer_command=usual) as cluster:
        shutil.copytree(tiny_models.text_saved_model, cluster.folder / "data/model")
        shutil.copy(tiny_data.texts, cluster.folder / "data/texts.csv")
        yield cluster


def submit(cluster, gpus=1, **settings):
    data = cluster.folder / "data"
    where = {"model": str(data / "model"), "dataset": str(data / "texts.csv")}
    return cluster.post("/jobs", **where, gpus=gpus, hyperparameters=settings)["id"]


def await_trainer(cluster, job, *, new=False):
    """The job once it takes steps, and its trainer."""
    after = cluster.get(f"/jobs/{job}")["last_event_id"] if new else 0

    def stepping():
        shown = cluster.get(f"/jobs/{job}")
        assert shown["state"] != "failed", shown
        events = cluster.get(f"/jobs/{job}/events", after=after, limit=1000)["data"]
        return shown if sum(each["type"] == "checkpoint" for each in events) > 1 else None

    shown = cluster.wait_for(stepping)
    worker = psutil.Process(cluster.services["first"].process.pid)
    return shown, max(
        worker.children(recursive=True), key=lambda each: (each.create_time(), each.pid)
    )


@pytest.mark.full
def test_a_second_job_reuses_the_reading_until_the_data_changes(warm):
    def run(rate):
        job = warm.reach(submit(warm, fine_tune=False, epochs=2, learning_rate=rate), "succeeded")
        log = str(warm.get(f"/jobs/{job['id']}/logs"))
        return job, "An earlier job has read" in log, "in this host's cache" in log

    first, *first_reused = run(0.01)
    second, *second_reused = run(0.02)
    with (warm.folder / "data/texts.csv").open("a") as file:
        file.write("bread and salt and soup,food\n")
    third, *third_reused = run(0.02)

    assert (first_reused, second_reused, third_reused) == ([False] * 2, [True] * 2, [False] * 2)
    assert second["data"] == first["data"] != third["data"]
    assert second["resolved"]["learning_rate"] == 0.02
    answer = warm.post(f"/jobs/{second['id']}/predict", instances=["rain"])
    assert set(answer["predictions"][0]["scores"]) == {"food", "sport", "weather"}


@pytest.mark.full
def test_forks_are_supervised_and_end_with_the_worker(warm):
    worker = psutil.Process(warm.services["first"].process.pid)
    job = submit(warm, gpus=2, **ENDLESS)
    shown, trainer = await_trainer(warm, job)
    server = trainer.parent().parent()
    assert (server.cmdline()[-1], server.parent()) == ("--fork-server", worker)
    assert [*shown["warnings"]] == ["small_batch"]

    trainer.kill()
    warm.wait_for(lambda: len(warm.get(f"/jobs/{job}")["attempts"]) == 2)
    shown, trainer = await_trainer(warm, job, new=True)
    assert shown["attempts"][0]["end_reason"] == "trainer_crashed"

    server.kill()
    warm.post(f"/jobs/{job}/pause")
    warm.reach(job, "paused")
    assert not alive(trainer)
    warm.post(f"/jobs/{job}/resume", gpus=1)
    assert await_trainer(warm, job, new=True)[0]["warnings"] == {}

    warm.post(f"/jobs/{job}/cancel")
    _, trainer = await_trainer(warm, submit(warm, **ENDLESS))
    assert trainer.parent().parent().parent() == worker
    everything = worker.children(recursive=True)
    worker.kill()
    warm.wait_for(lambda: not any(map(alive, everything)))
