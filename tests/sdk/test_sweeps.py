"""Submitting and finding sweeps. tests/cli/test_sweeps.py runs whole ones."""

import json

import numpy as np
import pytest

import hubtune
from tests.api.service import SPEC
from tests.sdk.relay import lose

RATE = "hyperparameters.learning_rate"


def test_a_sweeps_fields_and_its_jobs_go_side_by_side(service):
    sweep = service.client.sweeps.create(
        **SPEC,
        search={
            "learning_rate": hubtune.Range(min=1e-5, max=1e-3, log=True),
            "hyperparameters.epochs": range(2, 4),
            "hyperparameters": {"dropout": np.array([0, 0.5]), "speedup": (None, 2)},
            "optimizer": {"sgd", "adamw", "adam"},
        },
        halving=False,
        seed=5,
        name="mine",
        gpus=2,
        hyperparameters=hubtune.Hyperparameters(seed=7),
    )
    assert sweep.search == {
        RATE: {"min": 1e-5, "max": 1e-3, "log": True},
        "hyperparameters.epochs": [2, 3],
        "hyperparameters.dropout": [0, 0.5],
        "hyperparameters.speedup": [None, 2],
        "hyperparameters.optimizer": ["adam", "adamw", "sgd"],
    }
    spec, job = sweep.spec, sweep.spec["job"]
    assert (spec["halving"], spec["seed"], spec["name"]) == (False, 5, "mine")
    assert (job["gpus"], job["hyperparameters"]["seed"], job["name"]) == (2, 7, None)


def test_each_local_path_is_uploaded_once_and_a_lost_reply_makes_one_sweep(
    service, relay, tmp_path
):
    for name in ("one.bin", "two.bin", "rows.csv"):
        (tmp_path / name).write_text(name)
    earlier = service.trained()
    models = [tmp_path / "one.bin", "hf://a/b", str(tmp_path / "two.bin"), f"job://{earlier[:8]}"]
    before = {*service.client.sweeps.ids()}
    relay.spoil("/sweeps", lose)
    job = {"dataset": tmp_path / "rows.csv"}
    sweep = relay.client.sweeps.create(job=job, search={"model": models})

    one, remote, two, started = sweep.search["model"]
    uploaded = [*map(service.uploaded, (one, two, sweep.spec["job"]["dataset"]))]
    assert uploaded == [b"one.bin", b"two.bin", b"rows.csv"]
    assert (remote, started) == ("hf://a/b", f"job://{earlier}")
    assert len(relay.requests_for("/datasets")) == 3
    assert len(relay.requests_for("/sweeps")) == 2
    assert {*service.client.sweeps.ids()} - before == {sweep.id}


def test_a_misspelt_field_or_a_missing_model_costs_no_upload(relay):
    with pytest.raises(hubtune.Refusal, match="`gpus`"):
        relay.client.sweeps.create("m", __file__, gpu=2)
    with pytest.raises(hubtune.Refusal, match="no file or folder") as refused:
        relay.client.sweeps.create(dataset=__file__, search={"model": ["./absent", "m"]})
    assert refused.value.param == "search.model"
    assert relay.requests_for("/datasets") == []


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"search": {"learning_rate": [1], RATE: [2]}}, f"search.{RATE}"),
        ({"search": {"learning_rate": 0.1}}, f"search.{RATE}"),
        ({"search": {"learning_rat": [1]}}, "search.hyperparameters.learning_rat"),
        ({"search": {"gpus": [1, 2]}}, "search.gpus"),
        ({"search": ["learning_rate"]}, "search"),
        ({"search": {}}, "search"),
        ({"job": "abc"}, "job"),
    ],
)
def test_a_bad_sweep_is_refused_by_field(service, fields, param):
    with pytest.raises(hubtune.Refusal) as refused:
        service.client.sweeps.create(**SPEC, **fields)
    assert refused.value.param == param


def test_a_sweep_starts_from_a_job_that_only_checked_its_data(service):
    settings = {"epochs": 3, "dropout": 0}
    job = service.client.jobs.create(**SPEC, validate_only=True, hyperparameters=settings)
    spec = service.client.sweeps.create(job=job, hyperparameters={"epochs": 5}).spec["job"]
    assert spec["hyperparameters"] == job.spec["hyperparameters"] | {"epochs": 5}
    assert (spec["dataset"], spec["validate_only"]) == (SPEC["dataset"], False)


def test_a_sweep_from_create_to_delete(service):
    client = service.client
    sweep = client.sweeps.create(**SPEC)
    trial = sweep.job(0)
    assert repr(client.sweeps.get(sweep.id[:8])) == f"<Sweep {sweep.id} validating>"
    assert json.loads(sweep.model_dump_json()) == service.http.get(f"/sweeps/{sweep.id}").json()
    assert [job.id for job in client.jobs.list(sweep=sweep.id[:8])] == [trial.id]
    assert client.jobs.get(trial.id[:8]).sweep_id == sweep.id
    with pytest.raises(hubtune.NotFound, match="That is a sweep"):
        client.jobs.get(sweep.id)
    with pytest.raises(hubtune.NotFound, match="That is a job"):
        client.sweeps.get(trial.id)
    with pytest.raises(hubtune.NotFound, match="no trial 1"):
        sweep.job(1)
    with pytest.raises(hubtune.Conflict, match="Wait for it"):
        sweep.best_job()
    with pytest.raises(TimeoutError, match=f"Sweep {sweep.id} is still validating"):
        sweep.wait(timeout=0)
    with pytest.raises(hubtune.JobFailed, match=f"Sweep {sweep.id} was cancelled"):
        sweep.cancel().wait()
    assert [each.id for each in client.sweeps.list(state="cancelled")] == [sweep.id]
    sweep.delete()
    for gone in (sweep, trial):
        with pytest.raises(hubtune.NotFound):
            gone.refresh()


def test_a_notebook_shows_users_text_as_text(service):
    sweep = service.client.sweeps.create(
        dataset=SPEC["dataset"], search={"model": ["<img src=x>", "b"]}, name="<img src=x>"
    )
    for markup, times in ((sweep._repr_html_(), 3), (sweep.job(0)._repr_html_(), 2)):
        assert (markup.count("&lt;img src=x&gt;"), "<img" in markup) == (times, False)
