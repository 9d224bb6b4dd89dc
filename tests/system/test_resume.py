"""Real trainers, disturbed in the middle of `tune`, end as an undisturbed one does."""

import base64
import io
import json
from contextlib import closing

import numpy as np
import psutil
import pytest
from PIL import Image

from tests.support.cluster import Cluster, running_cluster
from tests.system.scripted_jobs import checkpoints, devices, gone, reasons

full = pytest.mark.full

# 36 examples, so 4 steps an epoch: 1 to 8 fit the head, and 9 to 32 tune.
SETTINGS = {
    "head_epochs": 2,
    "epochs": 6,
    "batch_size": 10,
    "learning_rate": 0.01,
    "dropout": 0.3,
    "ema_decay": 0.5,
    "best_metric": "loss",
    "patience": 0,
    "checkpoint_every_steps": 7,
}
CHECKPOINT_STEP, CAUGHT_STEP, LAST_STEP = 21, 23, 32


@pytest.fixture(scope="module")
def controls(tmp_path_factory):
    return tmp_path_factory.mktemp("controls")


@pytest.fixture(autouse=True)
def released(controls):
    yield
    for path in controls.iterdir():
        path.unlink()


@pytest.fixture(scope="module")
def settings(trainer_command, fixtures_root, controls):
    target = ["tests.system.in_fork:catchable_trainer", json.dumps([str(controls), CAUGHT_STEP])]
    return {"trainer_command": [*trainer_command, *target], "data_roots": fixtures_root}


@pytest.fixture(scope="module")
def cluster(request, settings):
    with running_cluster(request, "production", **settings) as running:
        yield running


@pytest.fixture(scope="module")
def submit(tiny_models, tiny_data):
    spec = {"model": str(tiny_models.image_saved_model), "dataset": str(tiny_data.images)}

    def submit(cluster, **changes):
        return cluster.post("/jobs", **spec, hyperparameters=SETTINGS | changes)["id"]

    return submit


@pytest.fixture
def catch(submit, controls, undisturbed):
    def catch(cluster):
        """A job, and its trainer, which waits two steps past a checkpoint."""
        (controls / "hold").touch()
        job, held = submit(cluster), controls / "held"
        pid = cluster.wait_for(lambda: held.exists() and held.read_text(), timeout=200)
        cluster.wait_for(lambda: CHECKPOINT_STEP in checkpoints(cluster, job))
        cluster.wait_for(lambda: max(series(cluster, job)["train", "loss"][0]) > CHECKPOINT_STEP)
        return job, psutil.Process(int(pid))

    return catch


def series(cluster, job):
    listed = [e for e in cluster.get(f"/jobs/{job}/metrics")["data"] if e["split"] != "system"]
    return {(each["split"], each["name"]): (each["steps"], each["values"]) for each in listed}


def outcome(cluster, job):
    view = cluster.reach(job, "succeeded", timeout=200)
    instances = []
    for colour in ("grey", "purple", "olive", "teal"):  # Between classes, where scores move most.
        Image.new("RGB", (24, 20), colour).save(encoded := io.BytesIO(), "PNG")
        instances.append({"b64": base64.b64encode(encoded.getvalue()).decode()})
    answers = cluster.post(f"/jobs/{job}/predict", instances=instances)["predictions"]
    scores = np.array([list(answer["scores"].values()) for answer in answers])
    return {"view": view, "series": series(cluster, job), "scores": scores}


@pytest.fixture(scope="module")
def undisturbed(cluster, submit):
    ended = outcome(cluster, submit(cluster))
    assert ended["series"]["train", "loss"][0] == list(range(1, LAST_STEP + 1))
    # The exported weights must owe something to the steps after the disturbance.
    assert ended["view"]["result"]["best_step"] > CAUGHT_STEP + 1
    assert ended["scores"].max(axis=1).min() < 0.9
    return ended


def assert_same(ended, undisturbed, tolerance):
    assert ended["view"]["result"]["best_step"] == undisturbed["view"]["result"]["best_step"]
    assert ended["series"].keys() == undisturbed["series"].keys()
    for key, (steps, values) in undisturbed["series"].items():
        assert ended["series"][key] == (steps, pytest.approx(values, abs=tolerance))
    assert ended["scores"] == pytest.approx(undisturbed["scores"], abs=tolerance)


def rewinds(cluster, job):
    events = cluster.get(f"/jobs/{job}/events", limit=1000)["data"]
    return [event["data"]["step"] for event in events if event["type"] == "rewind"]


@pytest.mark.parametrize(
    ("killed", "endings"),
    [
        ("trainer", ["trainer_crashed"]),
        pytest.param("first", ["worker_lost"], marks=full),
        pytest.param("api", [], marks=full),
        pytest.param("first api trainer", ["worker_lost"], marks=full),
    ],
)
def test_killing_processes_changes_nothing(cluster, catch, controls, undisturbed, killed, endings):
    job, trainer = catch(cluster)
    services = [cluster.services[name] for name in killed.split() if name != "trainer"]
    for service in services:
        service.freeze()  # So that none sees another die.
    if "trainer" in killed:
        trainer.kill()
    for service in services:
        service.kill()
    if endings:
        cluster.wait_for(lambda: gone(trainer.pid))
    (controls / "hold").unlink()
    for service in services:
        service.start()
    cluster.await_api()

    ended = outcome(cluster, job)
    assert reasons(ended["view"]) == [*endings, "succeeded"]
    assert rewinds(cluster, job) == [CHECKPOINT_STEP] * len(endings)
    assert_same(ended, undisturbed, 1e-4)


@full
def test_killing_serve_changes_nothing(tmp_path, settings, catch, controls, undisturbed):
    with closing(Cluster(tmp_path, **settings)) as embedded:
        embedded.serve()
        job, trainer = catch(embedded)
        serve = embedded.services["serve"]
        family = [trainer, *psutil.Process(serve.process.pid).children(recursive=True)]
        serve.kill()
        embedded.wait_for(lambda: all(gone(process.pid) for process in family))
        (controls / "hold").unlink()
        serve.start()
        embedded.await_api()

        ended = outcome(embedded, job)
        assert reasons(ended["view"]) == ["worker_lost", "succeeded"]
        assert rewinds(embedded, job) == [CHECKPOINT_STEP]
        assert_same(ended, undisturbed, 1e-4)


@full
def test_paused_on_one_device_and_resumed_on_two(cluster, catch, undisturbed):
    job, trainer = catch(cluster)
    cluster.post(f"/jobs/{job}/pause")
    cluster.reach(job, "paused")
    cluster.wait_for(lambda: gone(trainer.pid))
    assert devices(cluster) == ["free", "free"]
    cluster.post(f"/jobs/{job}/resume", gpus=2)

    ended = outcome(cluster, job)
    assert [len(attempt["devices"]) for attempt in ended["view"]["attempts"]] == [1, 2]
    assert rewinds(cluster, job) == [CAUGHT_STEP + 1]
    assert_same(ended, undisturbed, 1e-3)


@full
def test_out_of_memory_resumes_with_more_accumulation(cluster, catch, controls, undisturbed):
    job, trainer = catch(cluster)
    (controls / "rows").write_text("5")  # For the next trainer, which resumes in `tune`.
    trainer.kill()
    (controls / "hold").unlink()

    ended = outcome(cluster, job)
    assert reasons(ended["view"]) == ["trainer_crashed", "out_of_memory", "succeeded"]
    resolved = ended["view"]["resolved"]
    assert (resolved["accumulation_steps"], resolved["per_device_batch"]) == (2, 5)
    assert_same(ended, undisturbed, 1e-4)


@full
def test_out_of_memory_at_one_example_fails_with_a_hint(cluster, submit, controls):
    (controls / "rows").write_text("0")
    view = cluster.reach(submit(cluster, batch_size=2), "failed", timeout=200)
    assert reasons(view) == ["out_of_memory", "job_fault"]
    assert view["error"]["code"] == "out_of_memory"
    assert "image_size" in view["error"]["hint"]


@full
def test_a_loss_that_is_not_finite_fails_at_once(cluster, submit):
    view = cluster.reach(submit(cluster, head_epochs=0, learning_rate=1e30), "failed", timeout=200)
    assert reasons(view) == ["job_fault"]
    assert view["error"]["code"] == "non_finite_loss"
    assert "learning_rate" in view["error"]["hint"]
