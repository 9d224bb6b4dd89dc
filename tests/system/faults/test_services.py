"""Redis and PostgreSQL go away."""

import time

import pytest

from tests.system.faults.outages import away
from tests.system.scripted_jobs import (
    checkpoints,
    held_at_step_3,
    losses,
    new_gate,
    reasons,
)


@pytest.mark.parametrize("how", ["frozen", pytest.param("killed", marks=pytest.mark.full)])
def test_jobs_run_and_predict_without_redis(cluster, redis_server, how):
    with away(redis_server, how):
        job = cluster.submit({})  # Redis stays away, so a request that waited for it would fail.
        assert reasons(cluster.reach(job, "succeeded")) == ["succeeded"]
        assert cluster.post(f"/jobs/{job}/predict", instances=["a"])["predictions"]


def test_a_job_whose_message_was_emptied_out_of_redis_runs(cluster, redis_server):
    with away(cluster.services["first"], "frozen"):
        jobs = [cluster.submit({}) for _ in range(3)]  # A waiting consumer is handed the first.
        cluster.wait_for(lambda: redis_server.length_of("hubtune.host.first"))
        redis_server.empty()
    for job in jobs:
        assert reasons(cluster.reach(job, "succeeded")) == ["succeeded"]


@pytest.mark.parametrize(
    ("how", "seconds"), [("frozen", 8), pytest.param("stopped", 60, marks=pytest.mark.full)]
)
def test_training_goes_on_while_the_database_is_away(cluster, postgres_server, how, seconds):
    first, last = new_gate(cluster), new_gate(cluster)
    job = held_at_step_3(cluster, {"steps": 20, "gates": {3: str(first), 19: str(last)}})
    worker = cluster.services["first"]
    with away(postgres_server, how):
        back_at = time.monotonic() + seconds  # Longer than a lease.
        first.touch()
        cluster.wait_for(last.with_suffix(".reached").exists)
        reply = cluster.http.get(f"/jobs/{job}")
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
        time.sleep(max(0, back_at - time.monotonic()))
        worker.freeze()  # So that the scheduler is back first, and finds the lease run out.
    try:
        cluster.await_api()
        time.sleep(1)
    finally:
        worker.thaw()
    last.touch()

    assert reasons(cluster.reach(job, "succeeded")) == ["succeeded"]
    assert losses(cluster, job) == [(step, 0) for step in range(1, 21)]
    assert checkpoints(cluster, job) == [2, 18, 20]
