"""The faults in docs/faults.md, with real processes, PostgreSQL, Redis and the scripted trainer.

They share one cluster, so each leaves it as it found it.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest

from hubtune.settings import Settings
from hubtune.store import fleet
from hubtune.store.database import Database
from tests.support.cluster import environment, running_cluster
from tests.system.scripted_jobs import (
    checkpoints,
    devices,
    gated_at_step_3,
    gone,
    held_at_step_3,
    log,
    losses,
    new_gate,
    reasons,
    resumed_from,
    starts,
    stored_files,
)

full = pytest.mark.full
KEPT = {"checkpoint.2", "checkpoint.6", "checkpoint.8", "saved_model.tar.gz"}
IMPATIENT = {
    "lease_seconds": 5,
    "resend_seconds": 0.5,
    "database_timeout_seconds": 3,
    "stall_timeout_seconds": 4,
    "validation_timeout_seconds": 7,
    "predict_timeout_seconds": 4,
    "max_validation_memory_bytes": 100 * 2**20,
    "max_prediction_memory_bytes": 100 * 2**20,
    "validation_slots": 4,
    "storage_tries": 2,
    "sweep_seconds": 0.5,
}


@pytest.fixture(scope="module")
def impatient(request):
    """PostgreSQL, Redis, an API and the worker `first`, with limits that are soon met."""
    with running_cluster(request, "production", **IMPATIENT) as running:
        yield running


@pytest.fixture
def cluster(impatient):
    impatient.wait_for(lambda: devices(impatient) == ["free", "free"])
    return impatient


@contextmanager
def away(server, how):
    leave, come_back = {
        "frozen": (server.freeze, server.thaw),
        "stopped": (server.stop, lambda: server.start().wait_until_ready()),
        "killed": (server.kill, lambda: server.start().wait_until_ready()),
    }[how]
    leave()
    try:
        yield
    finally:
        come_back()


@contextmanager
def second_worker(cluster):
    worker = cluster.add_worker("second", 2)
    try:
        yield worker
    finally:
        worker.stop()


@contextmanager
def store_replaced(cluster, make_stand_in):
    store = cluster.settings["artifact_url"]
    real = store.rename(store.with_name("elsewhere"))
    make_stand_in(store)
    try:
        yield
    finally:
        shutil.rmtree(store) if store.is_dir() else store.unlink()
        real.rename(store)


def paused_after_step_3(cluster):
    job = held_at_step_3(cluster)
    cluster.post(f"/jobs/{job}/pause")
    cluster.reach(job, "paused")
    return job


# Processes


@pytest.mark.parametrize("fate", ["dies", pytest.param("hangs", marks=full)])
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


@full
def test_sigterm_on_the_worker_of_an_assisting_member_checkpoints_the_job(cluster):
    with second_worker(cluster) as second:
        job = held_at_step_3(cluster, {"hold_at": 3, "member": "dawdle"}, gpus=4)
        cluster.wait_for(lambda: len(starts(cluster, job)) == 2)
        assert cluster.get(f"/jobs/{job}")["attempts"][0]["hosts"] == ["first", "second"]
        assert second.stop() == 0
    assert reasons(cluster.reach(job, "queued")) == ["worker_stopped"]
    assert checkpoints(cluster, job) == [2, 3]
    cluster.post(f"/jobs/{job}/cancel")


@full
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


@full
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


@full
def test_a_worker_that_cannot_consume_says_so_and_fails(cluster):
    command = [sys.executable, "-m", "hubtune.workers", "--name", "deaf", "--cpu-devices", "0"]
    env = environment(**cluster.settings | {"broker_url": "nonsense://127.0.0.1"})
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)
    assert ended.returncode == 1
    assert "HUBTUNE_BROKER_URL" in ended.stderr


# Services


@pytest.mark.parametrize("how", ["frozen", pytest.param("killed", marks=full)])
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
    ("how", "seconds"), [("frozen", 8), pytest.param("stopped", 60, marks=full)]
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


# Storage


@pytest.mark.parametrize("damage", [partial(Path.write_text, data="7"), Path.unlink])
def test_a_damaged_or_missing_checkpoint_gives_way_to_the_one_before(cluster, damage):
    job = paused_after_step_3(cluster)
    damage(stored_files(cluster, job)["checkpoint.3"])
    cluster.post(f"/jobs/{job}/resume")

    assert reasons(cluster.reach(job, "succeeded")) == ["paused", "checkpoint_damaged", "succeeded"]
    assert losses(cluster, job) == resumed_from(2)
    assert "step 3 is damaged" in log(cluster, job)
    assert set(stored_files(cluster, job)) == KEPT


def test_with_the_store_away_a_job_fails_clearly_and_resumes_later(cluster):
    job, gate = gated_at_step_3(cluster)
    with store_replaced(cluster, lambda path: path.touch()):
        gate.touch()
        view = cluster.reach(job, "failed")
    assert reasons(view) == ["host_fault"] * 3
    assert view["error"]["code"] == "storage_failed"
    assert "HUBTUNE_ARTIFACT_URL" in view["error"]["hint"]
    assert "Trying again" in log(cluster, job)

    cluster.post(f"/jobs/{job}/resume")
    cluster.reach(job, "succeeded")
    assert losses(cluster, job) == resumed_from(2)


def test_a_store_that_is_not_mounted_costs_no_checkpoint(cluster):
    job = paused_after_step_3(cluster)
    with store_replaced(cluster, lambda path: path.mkdir()):
        cluster.post(f"/jobs/{job}/resume")
        assert "mounted" in cluster.reach(job, "failed")["error"]["hint"]
    assert checkpoints(cluster, job) == [2, 3]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has leases on files.")
def test_a_store_that_hangs_does_not_keep_a_cancelled_jobs_devices(cluster):
    job = paused_after_step_3(cluster)
    with stored_files(cluster, job)["checkpoint.3"].open("r+") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # One that is ignored.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)  # Opening it now blocks, for 45 s.
        cluster.post(f"/jobs/{job}/resume")
        cluster.wait_for(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        assert "assigned" in devices(cluster)
        cluster.post(f"/jobs/{job}/cancel")
        cluster.wait_for(lambda: devices(cluster) == ["free", "free"], timeout=30)


def test_an_export_that_cannot_be_stored_is_made_again(cluster):
    job, gate = gated_at_step_3(cluster)
    [attempt] = cluster.get(f"/jobs/{job}")["attempts"]
    obstacle = cluster.settings["artifact_url"] / "jobs" / job / attempt["id"] / "exports"
    obstacle.touch()
    gate.touch()

    assert reasons(cluster.reach(job, "succeeded")) == ["host_fault", "succeeded"]
    obstacle.unlink()
    assert losses(cluster, job) == resumed_from(8)
    assert set(stored_files(cluster, job)) == KEPT


@full
def test_a_full_disk_fails_clearly_and_spares_the_last_checkpoint(request, tmp_path):
    mount = f'mount -t tmpfs -o size=1m none {tmp_path} && exec "$@"'
    launcher = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"]).returncode:
        pytest.skip("This needs unshare and user namespaces, to mount a small disk.")
    settings = {"artifact_url": tmp_path, "storage_tries": 2}
    with running_cluster(request, "production", launcher, **settings) as cluster:
        job, gate = gated_at_step_3(cluster)
        filler = Path(f"/proc/{cluster.services['first'].process.pid}/root{tmp_path}/x")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(2**20))
        gate.touch()
        error = cluster.reach(job, "failed")["error"]
        assert error["code"] == "storage_failed"
        assert "No space left" in error["message"]

        filler.unlink()
        cluster.post(f"/jobs/{job}/resume")
        cluster.reach(job, "succeeded")
        assert losses(cluster, job) == resumed_from(2)


# Jobs and devices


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
