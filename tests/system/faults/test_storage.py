"""The artifact store is damaged, away, hung or full."""

import fcntl
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.support.cluster import running_cluster
from tests.system.scripted_jobs import (
    KEPT,
    checkpoints,
    devices,
    gated_at_step_3,
    log,
    losses,
    paused_after_step_3,
    reasons,
    resumed_from,
    stored_files,
)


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


@pytest.mark.full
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
