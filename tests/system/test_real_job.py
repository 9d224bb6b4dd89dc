import io
import tarfile

import pytest

from tests.support.cluster import SETUPS, running_cluster


@pytest.mark.parametrize("setup", SETUPS)
def test_a_real_model_trains_on_two_devices_predicts_and_downloads(
    request, setup, trainer_command, fixtures_root, tiny_models, tiny_data
):
    spec = {"model": str(tiny_models.text_saved_model), "dataset": str(tiny_data.texts), "gpus": 2}
    settings = {"trainer_command": trainer_command, "data_roots": fixtures_root}
    with running_cluster(request, setup, **settings) as cluster:
        job = cluster.post("/jobs", **spec, hyperparameters={"epochs": 1})["id"]
        view = cluster.reach(job, "succeeded", timeout=240)
        answer = cluster.post(f"/jobs/{job}/predict", instances=["rain snow wind"])
        export = cluster.http.get(f"/jobs/{job}/artifacts/saved_model.tar.gz").content

    assert view["resolved"]["topology"]["devices"] == 2
    assert view["resolved"]["data_digest"]
    [prediction] = answer["predictions"]
    assert sorted(prediction["scores"]) == view["data"]["classes"] == ["food", "sport", "weather"]
    assert sum(prediction["scores"].values()) == pytest.approx(1, abs=1e-4)
    with tarfile.open(fileobj=io.BytesIO(export)) as tar:
        assert "saved_model.pb" in tar.getnames()
