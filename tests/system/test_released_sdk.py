"""The first release's SDK, from this repository's history, on today's server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import TOKEN, environment, running_cluster

RELEASE = "6924e60"
PROGRAM = """
import json, sys
import hubtune
model, dataset, text = sys.argv[1:]
job = hubtune.Client().jobs.create(model, dataset, hyperparameters={"epochs": 1})
job.wait(progress=False)
print(json.dumps({
    "sdk": hubtune.__file__,
    "metrics": job.result.metrics,
    "per_class": job.result.model_dump()["per_class"],
    "samples": sum(len(part) for _, part in job.evaluation()),
    "prediction": job.predict(text)[0],
    "download": str(job.download("model")),
}))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    archive = subprocess.run(["git", "archive", RELEASE, "hubtune"], cwd=root, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy's history has no commit {RELEASE}.")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.mark.parametrize(
    ("model", "data", "keys"),
    [
        ("hub_bert", "texts", {"label", "scores"}),
        pytest.param("hub_flan", "targets", {"text"}, marks=pytest.mark.full),
        pytest.param("pyramid_preset", "boxes", {"boxes"}, marks=pytest.mark.full),
    ],
)
def test_it_submits_waits_predicts_and_downloads(
    request, released, trainer_command, tiny_models, tiny_data, tmp_path, model, data, keys
):
    dataset = getattr(tiny_data, data)
    instance = next(tiny_data.images.glob("*/*.png")) if dataset.is_dir() else "rain snow"
    inputs = getattr(tiny_models, model), dataset, instance
    with running_cluster(request, "embedded", trainer_command=trainer_command) as cluster:
        env = environment(url=cluster.url, token=TOKEN) | {"PYTHONPATH": str(released)}
        printed = subprocess.check_output(
            [sys.executable, "-c", PROGRAM, *inputs], env=env, cwd=tmp_path
        )
        [job] = cluster.get("/jobs")["data"]

    seen = json.loads(printed)
    assert Path(seen["sdk"]).is_relative_to(released)
    assert seen["metrics"] == job["result"]["metrics"]
    assert seen["per_class"] == job["result"]["per_class"]
    assert seen["samples"] > 0
    assert seen["prediction"].keys() == keys
    assert (tmp_path / seen["download"] / "saved_model.pb").is_file()
