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


@pytest.mark.full
def test_a_job_starts_from_an_earlier_jobs_weights_and_preprocessor(
    request, trainer_command, fixtures_root, tiny_models, tiny_data
):
    settings = {"trainer_command": trainer_command, "data_roots": fixtures_root}
    with running_cluster(request, "embedded", **settings) as cluster:

        def train(model, learning_rate, **spec):
            how = {"head_epochs": 0, "epochs": 1, "batch_size": 8, "learning_rate": learning_rate}
            spec |= {"model": model, "dataset": str(tiny_data.texts), "hyperparameters": how}
            return cluster.reach(cluster.post("/jobs", **spec)["id"], "succeeded", timeout=240)

        preprocessor = str(tiny_models.bert_preprocessor)
        first = train(str(tiny_models.bert_encoder), 0.05, preprocessor=preprocessor)
        second = train(f"job://{first['id']}", 1e-12)
        card = cluster.http.get(f"/jobs/{second['id']}/artifacts/model_card.md").text

    assert second["result"]["metrics"] == pytest.approx(first["result"]["metrics"], abs=1e-5)
    assert f"| job://{first['id']} | {second['resolved']['model_digest']} |" in card
    assert second["resolved"]["data_digest"] in card
