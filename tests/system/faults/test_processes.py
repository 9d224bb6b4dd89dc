"""Trainers, workers and the API are killed, frozen and stopped."""

import os
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.support.cluster import environment
from tests.system.faults.outages import away
from tests.system.scripted_jobs import (
    KEPT,
    checkpoints,
    devices,
    gated_at_step_3,
    gone,
    held_at_step_3,
    losses,
    new_gate,
    paused_after_step_3,
    reasons,
    resumed_from,
    starts,
    stored_files,
)


@contextmanager
def second_worker(cluster):
    worker = cluster.add_worker("second", 2)
    try:
        yield worker
    finally:
        worker.stop()


@pytest.mark.parametrize("fate", ["dies", pytest.param("hangs", marks=pytest.mark.full)])
def test_when_one_member_fails_the_others_end_and_the_job_resumes(cluster, fate):
    script = {"hold_at": 3, "member": "dawdle"}
    job = held_at_step_3(cluster, script, gpus=2, strategy="multi_worker")
    cluster.wait_for(lambda: len(starts(cluster, job)) == 2)
    pids = {s["order"]["cluster"]["roles"][0]["index"]: s["pid"] for s in starts(cluster, job)}
    member = psutil.Process(pids[1])
    member.kill() if fate == "dies" else member.suspend()

    first = "trainer_crashed" if fate == "dies" else "stalled"
    assert reasons(cluster.reach(job, "succeeded")) == [first, "succeeded"]
    assert all(map(gone, pids.values()))
    assert losses(cluster, job) == resumed_from(2)


def test_a_frozen_worker_loses_its_job_keeps_its_devices_and_writes_nothing(cluster):
    job, gate = gated_at_step_3(cluster, gpus=2)
    [old] = starts(cluster, job)
    with away(cluster.services["first"], "frozen"):
        cluster.reach(job, "queued")
        gate.touch()  # The old trainer runs to its end, into a pipe that nobody reads yet.
        with second_worker(cluster):
            view = cluster.reach(job, "succeeded")
        assert devices(cluster) == ["assigned", "assigned"]
        before = [cluster.get(f"/jobs/{job}/{part}") for part in ("events", "logs", "artifacts")]

    cluster.wait_for(lambda: devices(cluster) == ["free", "free"])
    assert gone(old["pid"])
    assert reasons(view) == ["worker_lost", "succeeded"]
    assert [attempt["hosts"] for attempt in view["attempts"]] == [["first"], ["second"]]
    assert cluster.get(f"/jobs/{job}") == view
    assert [cluster.get(f"/jobs/{job}/{p}") for p in ("events", "logs", "artifacts")] == before
    assert losses(cluster, job) == resumed_from(2)
    assert set(stored_files(cluster, job)) == KEPT


@pytest.mark.full
def test_sigterm_on_the_worker_of_an_assisting_member_checkpoints_the_job(cluster):
    with second_worker(cluster) as second:
        job = held_at_step_3(cluster, {"hold_at": 3, "member": "dawdle"}, gpus=4)
        cluster.wait_for(lambda: len(starts(cluster, job)) == 2)
        assert cluster.get(f"/jobs/{job}")["attempts"][0]["hosts"] == ["first", "second"]
        assert second.stop() == 0
    assert reasons(cluster.reach(job, "queued")) == ["worker_stopped"]
    assert checkpoints(cluster, job) == [2, 3]
    cluster.post(f"/jobs/{job}/cancel")


@pytest.mark.full
def test_a_restarted_worker_ends_a_trainer_that_outlived_its_guard(cluster):
    gate, worker = new_gate(cluster), cluster.services["first"]
    job = held_at_step_3(cluster, {"gates": {3: str(gate)}, "hang_at": 3})
    [seen] = starts(cluster, job)
    worker.freeze()
    gate.touch()  # Once it hangs, it does not notice its broken pipes.
    cluster.wait_for(gate.with_suffix(".passed").exists)
    psutil.Process(guard := os.getpgid(seen["pid"])).kill()
    cluster.wait_for(lambda: gone(guard))
    worker.kill()
    worker.start()

    cluster.wait_for(lambda: len(starts(cluster, job)) == 2)
    assert gone(seen["pid"])
    assert "Waiting for the trainers" in worker.output()
    assert reasons(cluster.reach(job, "succeeded")) == ["worker_lost", "succeeded"]


@pytest.mark.full
def test_jobs_in_every_state_outlive_the_api_and_the_worker(cluster):
    paused = paused_after_step_3(cluster)
    running = held_at_step_3(cluster, gpus=2)
    queued = cluster.submit({})
    cluster.reach(queued, "queued")
    api, worker = cluster.services["api"], cluster.services["first"]
    worker.freeze()
    validating = cluster.submit({})
    for service in (api, worker):
        service.kill()
    for service in (api, worker):
        service.start()
    cluster.await_api()

    cluster.post(f"/jobs/{paused}/resume")
    for job, step in {paused: 3, running: 2, queued: 0, validating: 0}.items():
        cluster.reach(job, "succeeded")
        assert losses(cluster, job) == resumed_from(step)


@pytest.mark.full
def test_a_worker_that_cannot_consume_says_so_and_fails(cluster):
    command = [sys.executable, "-m", "hubtune.workers", "--name", "deaf", "--cpu-devices", "0"]
    env = environment(**cluster.settings | {"broker_url": "nonsense://127.0.0.1"})
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)
    assert ended.returncode == 1
    assert "HUBTUNE_BROKER_URL" in ended.stderr
