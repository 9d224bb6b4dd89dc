"""Sweeps through a real API and worker. The scripted trainer says how trials score and fail."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from tests.support.cluster import SETUPS, Cluster, running_cluster, scripted_spec
from tests.support.sweeps import (
    RATE,
    RATES,
    decisions,
    ended,
    kill_and_restart,
    submit,
    view_when,
    winner_of,
)
from tests.support.web import Reply, WebServer
from tests.system.scripted_jobs import checkpoints, log, new_gate, reasons, starts


@pytest.fixture(scope="module")
def web():
    with WebServer() as server:
        yield server


@pytest.fixture(scope="module", params=[SETUPS[0], pytest.param(SETUPS[1], marks=pytest.mark.full)])
def cluster(request, web):
    with running_cluster(request, request.param, allow_hosts=web.host) as running:
        yield running


def states(view):
    return [each["state"] for each in view["trials"]]


@pytest.mark.full
def test_twelve_trials_end_alike_on_one_device_and_on_three_with_kills(request, tmp_path):
    asked = {"script": {"pace": 0.02}, "search": RATES | {"hyperparameters.dropout": [0.1, 0.2]}}
    with closing(Cluster(tmp_path)) as small, running_cluster(request, "production") as large:
        small.start(cpu_devices=1)
        large.add_worker("second", 1)
        large.add_api("other api")
        alone, killed = submit(small, **asked), submit(large, **asked)
        view_when(large, killed, lambda view: len(view["trials"]) > 5 and "running" in states(view))
        kill_and_restart(large, "api", "first")
        alone, killed = ended(small, alone), ended(large, killed)

    assert decisions(alone) == decisions(killed)
    assert alone["method"] == "tpe"
    assert sorted(len(each["scores"]) for each in alone["trials"]) == [1] * 6 + [2] * 4 + [3] * 2
    assert sum(each["steps"] for each in alone["trials"]) == 6 * 2 + 4 * 4 + 2 * 8
    assert winner_of(alone)["scores"][0] == max(each["scores"][0] for each in alone["trials"])


def test_only_the_winner_is_exported_tested_and_listed(cluster, web):
    hooks = web.add_reply("/sweep", Reply(204)), web.add_reply("/trial", Reply(204))
    job = {"webhook_url": hooks[1]}
    sweep = submit(cluster, job=job, search={RATE: [0.1, "1e-3", 0.01]}, webhook_url=hooks[0])
    view = ended(cluster, sweep)
    pruned, winner, second = (each["job_id"] for each in view["trials"])

    assert (view["method"], view["rungs"], view["best_job_id"]) == ("grid", [0.25, 1], winner)
    assert states(view) == ["cancelled", "succeeded", "succeeded"]
    assert [each["pruned"] for each in view["trials"]] == [True, False, False]
    assert (view["lead"]["over_job_id"], view["lead"]["verdict"]) == (second, "clear")
    won = cluster.get(f"/jobs/{winner}")
    assert (won["sweep_id"], bool(won["result"]["test_metrics"])) == (sweep, True)
    assert reasons(won) == ["rung_reached", "rung_reached", "succeeded"]
    assert [each["id"] for each in cluster.get("/jobs")["data"] if each["sweep_id"] == sweep] == [
        winner
    ]
    assert len(cluster.get("/jobs", sweep=sweep)["data"]) == 3
    assert len(cluster.get("/jobs", id_prefix=pruned[:12])["data"]) == 1

    assert checkpoints(cluster, pruned) == checkpoints(cluster, second) == []
    assert cluster.get(f"/jobs/{second}/artifacts")["data"] == []
    for path, body in (
        (f"/jobs/{second}/predict", {"instances": ["a"]}),
        ("/jobs", {"model": f"job://{second}", "dataset": "/d"}),
    ):
        assert sweep in cluster.http.post(path, json=body).json()["error"]["hint"]
    assert cluster.post(f"/jobs/{winner}/predict", instances=["a"])["predictions"]

    def delivered(path):
        return [each["type"] for each in cluster.get(path)["data"] if each["state"] == "delivered"]

    told = [f"sweep.{state}" for state in ("validating", "queued", "running", "succeeded")]
    cluster.wait_for(lambda: delivered(f"/sweeps/{sweep}/webhooks") == told)
    cluster.wait_for(lambda: delivered(f"/jobs/{winner}/webhooks") == ["job.succeeded"])
    last = [each for each in web.requests if each.path == "/sweep"][-1]
    message = Webhook(cluster.get("/webhooks/secret")["secret"]).verify(
        last.body, dict(last.headers)
    )
    assert message["data"]["best_job_id"] == winner

    cluster.http.delete(f"/sweeps/{sweep}").raise_for_status()
    assert cluster.get("/jobs", sweep=sweep)["data"] == []
    assert not [*cluster.folder.glob(f"**/jobs/{winner}")]


def test_finalists_are_exported_when_asked_but_not_tested(cluster):
    view = ended(cluster, submit(cluster, search={RATE: [0.01, 0.001]}, export="finalists"))
    results = [cluster.get(f"/jobs/{each['job_id']}")["result"] for each in view["trials"]]
    assert [each["test_metrics"] is None for each in results] == [True, False]


def test_the_first_trial_goes_alone_and_the_rest_share_what_it_read(cluster):
    job = scripted_spec(cluster.folder / "data", {"features": str(gate := new_gate(cluster))})
    sweep = cluster.post("/sweeps", job=job, trials=3)["id"]
    [first] = view_when(cluster, sweep, lambda view: view["state"] == "running")["trials"]
    cluster.wait_for(lambda: starts(cluster, first["job_id"]))
    Path(job["dataset"]).unlink()
    assert len(cluster.get(f"/sweeps/{sweep}")["trials"]) == 1
    gate.touch()
    view = ended(cluster, sweep)

    assert first["settings"] == {"hyperparameters.dropout": 0.1, RATE: 0.0004}
    assert view["search"][RATE] == {"min": 0.0001, "max": 0.0032, "log": True}
    assert not view["warnings"]
    assert "Trial 0 has read the same" in log(cluster, view["trials"][2]["job_id"])
    assert cluster.http.delete(f"/jobs/{view['best_job_id']}").status_code == 409


def test_a_trial_that_must_read_changed_data_loses(cluster):
    job = scripted_spec(cluster.folder / "data", {"features": str(gate := new_gate(cluster))})
    # This seed draws the first length twice, and then the other.
    search = {"hyperparameters.max_length": [16, 32], **RATES}
    sweep = cluster.post("/sweeps", job=job, search=search, trials=3, seed=7)["id"]
    view_when(cluster, sweep, lambda view: view["state"] == "running")
    Path(job["dataset"]).write_text(json.dumps({"steps": 4}))
    gate.touch()
    view = ended(cluster, sweep)
    assert states(view) == ["succeeded", "succeeded", "failed"]
    assert view["warnings"] == [
        "Trial 2 failed: The data has changed since the sweep's first trial read it."
    ]


def test_a_pruned_trial_is_rescued_when_the_better_ones_fail(cluster):
    view = ended(cluster, submit(cluster, search={RATE: [5, 0.002, 0.003, 0.01, 0.1]}))
    assert states(view) == ["failed", "failed", "failed", "succeeded", "cancelled"]
    assert (winner_of(view)["number"], winner_of(view)["pruned"], view["lead"]) == (3, False, None)
    assert [each[:14] for each in view["warnings"]] == [f"Trial {n} failed" for n in range(3)]


def test_exports_that_keep_failing_end_the_sweep_before_the_pruned_are_trained(cluster):
    search = {RATE: [0.003], "hyperparameters.dropout": [0.1, 0.2, 0.3, 0.4]}
    view = ended(cluster, submit(cluster, search=search), "failed")
    assert view["error"]["message"].startswith("The best trials could not be exported. Trial 0")
    assert [each["steps"] for each in view["trials"]] == [8, 8, 2, 2]


def test_a_refusal_fails_the_sweep_unless_a_searched_field_caused_it(cluster):
    doomed = submit(cluster, {"refuse": True}, search=RATES)
    diverging = submit(cluster, search={RATE: [2, 3]})
    spared = submit(cluster, search={"hyperparameters.lora_rank": [4, None]})

    view = ended(cluster, doomed, "failed")
    assert (view["error"]["code"], len(view["trials"])) == ("too_few_classes", 1)
    assert ended(cluster, diverging, "failed")["error"]["code"] == "non_finite_loss"
    assert states(ended(cluster, spared)) == ["failed", "succeeded"]


def test_a_spent_budget_finishes_only_the_leader(cluster):
    sweep = submit(cluster, {"pace": 0.05}, search=RATES, trials=40, max_gpu_hours=1 / 3600)
    view = ended(cluster, sweep)
    assert len(view["trials"]) < 40
    assert states(view).count("succeeded") == 1
    assert winner_of(view)["steps"] == 8
    assert "budget" in view["warnings"][0]


def test_trials_obey_only_their_sweep_and_end_with_it(cluster):
    script = {"gates": {3: str(new_gate(cluster))}}
    sweep = submit(cluster, script, search={RATE: [0.1, 0.001, 0.01]})
    view = view_when(cluster, sweep, lambda view: states(view) == ["paused", "running", "running"])
    pruned, first, second = (each["job_id"] for each in view["trials"])
    cluster.wait_for(lambda: checkpoints(cluster, pruned) == [])
    cluster.post(f"/jobs/{second}/cancel")
    for reply in (
        cluster.http.post(f"/jobs/{pruned}/resume"),
        cluster.http.post(f"/jobs/{first}/pause"),
        cluster.http.delete(f"/jobs/{second}"),
    ):
        assert (reply.status_code, sweep in reply.json()["error"]["message"]) == (409, True)
    assert cluster.http.delete(f"/sweeps/{sweep}").status_code == 409

    view = cluster.post(f"/sweeps/{sweep}/cancel")
    assert {view["state"], *states(view)} == {"cancelled"}
    assert view["best_job_id"] is None


def test_trials_that_all_break_the_trainer_set_no_device_aside(tmp_path):
    with closing(Cluster(tmp_path, max_attempts_without_progress=1)) as small:
        small.start(cpu_devices=1)
        view = ended(small, submit(small, {"fault": "crash"}, search=RATES, trials=4), "failed")
    assert states(view) == ["failed"] * 4


def test_real_trials_share_a_validation_and_the_winner_predicts(
    request, trainer_command, fixtures_root, tiny_models, tiny_data
):
    job = {"model": str(tiny_models.text_saved_model), "dataset": str(tiny_data.texts)}
    job |= {"test_dataset": 0.2, "hyperparameters": {"fine_tune": False, "epochs": 4}}
    search = {RATE: [1e-6, 0.05, 1e-5]}
    settings = {"trainer_command": trainer_command, "data_roots": fixtures_root}
    with running_cluster(request, "embedded", **settings) as cluster:
        view = ended(cluster, cluster.post("/sweeps", job=job, search=search)["id"], timeout=240)
        best = cluster.get(f"/jobs/{view['best_job_id']}")
        assert cluster.post(f"/jobs/{best['id']}/predict", instances=["rain"])["predictions"]
        assert "Trial 0 has read the same" in log(cluster, best["id"])

    winner = winner_of(view)
    assert winner["number"] == 1
    assert best["result"]["metrics"][view["metric"]["name"]] == pytest.approx(winner["score"])
    assert best["result"]["test_metrics"]
    assert view["lead"]["examples"] == best["data"]["validation"]
    assert sorted(4 * each["steps"] / each["planned_steps"] for each in view["trials"]) == [1, 4, 4]
