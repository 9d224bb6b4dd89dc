"""Jobs that hang or eat memory, and devices on which jobs fail."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hubtune.settings import Settings
from hubtune.store import fleet
from hubtune.store.sql.database import Database
from tests.system.scripted_jobs import (
    devices,
    log,
    losses,
    reasons,
    resumed_from,
)


def test_a_silent_trainer_dumps_its_stack_and_restarts(cluster):
    job = cluster.submit({"hang_at": 3})
    assert reasons(cluster.reach(job, "succeeded")) == ["stalled", "succeeded"]
    assert " in hang" in log(cluster, job)
    assert losses(cluster, job) == resumed_from(2)


def test_a_validation_that_meets_a_cap_fails_alone(cluster):
    jobs = {name: cluster.submit({"validating": name}) for name in ("hang", "dawdle", "eat")}
    assert reasons(cluster.reach(cluster.submit({}), "succeeded")) == ["succeeded"]

    for name, code, setting in [
        ("hang", "timed_out", "HUBTUNE_STALL_TIMEOUT_SECONDS"),
        ("dawdle", "timed_out", "HUBTUNE_VALIDATION_TIMEOUT_SECONDS"),
        ("eat", "out_of_memory", "HUBTUNE_MAX_VALIDATION_MEMORY_BYTES"),
    ]:
        error = cluster.reach(jobs[name], "failed")["error"]
        assert (error["code"], setting in error["hint"]) == (code, True)
        assert "attempts" not in error["message"]  # It was not retried.


@pytest.mark.parametrize(
    ("misdeed", "setting"),
    [("hang", "PREDICT_TIMEOUT_SECONDS"), ("eat", "MAX_PREDICTION_MEMORY_BYTES")],
)
def test_a_prediction_that_meets_a_cap_fails_alone(cluster, misdeed, setting):
    job = cluster.submit({})
    cluster.reach(job, "succeeded")

    def predict(text):
        return cluster.http.post(f"/jobs/{job}/predict", json={"instances": [text]}).json()

    with ThreadPoolExecutor() as pool:
        bad, *good = pool.map(predict, [misdeed, "a", "b"])
    assert setting in bad["error"]["hint"]
    assert [each["predictions"][0]["label"] for each in good] == ["a", "b"]


def test_a_device_on_which_different_jobs_fail_is_set_aside_until_enabled(cluster):
    def run(script, state):
        view = cluster.reach(cluster.submit(script), state)
        cluster.wait_for(lambda: "assigned" not in devices(cluster))
        return [device for attempt in view["attempts"] for device in attempt["devices"]]

    run({}, "succeeded")  # It clears what other tests left on this device.
    for fault in ("crash", "job", "host"):  # Retries count once, and a job's own fault not at all.
        assert set(run({"fault": fault}, "failed")) == {"first/cpu:0"}
    assert devices(cluster) == ["free", "free"]
    assert run({"crash_at": 3}, "succeeded") == ["first/cpu:0", "first/cpu:1"]
    assert devices(cluster) == ["set_aside", "free"]

    settings = Settings(database_url=cluster.settings["database_url"])
    with closing(Database(settings)) as database, database.write() as session:
        fleet.enable(session, "first")
    assert run({}, "succeeded") == ["first/cpu:0"]
