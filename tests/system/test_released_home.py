"""A home folder that the first release wrote, with real models: see `released/home.py`."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import hubtune
from tests.support.cluster import TOKEN, Cluster


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, trainer_command):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("released") / "home-0002.tar.xz") as archive:
        archive.extractall(folder / "home", filter="data")
    with closing(Cluster(folder, trainer_command=trainer_command)) as cluster:
        cluster.start(cpu_devices=1, name="new")
        yield cluster, {job["spec"]["name"]: job for job in cluster.get("/jobs")["data"]}


def scores(cluster, job_id, texts):
    return [
        each["scores"]
        for each in cluster.post(f"/jobs/{job_id}/predict", instances=texts)["predictions"]
    ]


def stored_scores(cluster):
    texts, predictions = json.loads((cluster.folder / "home/predictions.json").read_text())
    return texts, [each["scores"] for each in predictions]


@pytest.mark.parametrize(
    "name", ["running", *(pytest.param(n, marks=pytest.mark.full) for n in ("paused", "images"))]
)
def test_an_unfinished_job_goes_on_from_its_checkpoint(upgraded, name):
    cluster, jobs = upgraded
    job_id = jobs[name]["id"]
    if name != "running":
        cluster.post(f"/jobs/{job_id}/resume")

    job = cluster.reach(job_id, "succeeded", timeout=240)

    logs = json.dumps(cluster.get(f"/jobs/{job_id}/logs"))
    assert "Resuming after step" in logs
    assert job["result"]["metrics"]["accuracy"] > 0.85
    assert job["result"]["warnings"] == []


def test_an_export_predicts_as_it_did(upgraded):
    cluster, jobs = upgraded
    texts, before = stored_scores(cluster)

    assert scores(cluster, jobs["done"]["id"], texts) == [
        pytest.approx(x, abs=1e-5) for x in before
    ]


def test_stored_jobs_have_their_tasks_declarations(upgraded):
    _, jobs = upgraded
    inputs = {name: job["resolved"]["declaration"]["inputs"] for name, job in jobs.items()}

    assert inputs["done"] == [{"name": "text", "type": "text", "optional": False}]
    assert inputs["images"] == [{"name": "image", "type": "image", "optional": False}]


@pytest.mark.full
def test_a_new_job_starts_from_the_stored_weights(upgraded):
    cluster, jobs = upgraded
    texts, before = stored_scores(cluster)
    settings = {"head_epochs": 0, "epochs": 1, "learning_rate": 1e-12}
    done = jobs["done"]

    with hubtune.Client(cluster.url, TOKEN) as client:
        job = client.jobs.create(
            f"job://{done['id']}", done["spec"]["dataset"], hyperparameters=settings
        )
        job.wait(progress=False)

    assert scores(cluster, job.id, texts) == [pytest.approx(each, abs=1e-3) for each in before]
