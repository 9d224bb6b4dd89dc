"""A job gives up its devices before it exports."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, running_cluster
from tests.system.scripted_jobs import command, devices, gone, new_gate, reasons, starts


@pytest.fixture(scope="module")
def service(request):
    with running_cluster(request, "production") as running:
        yield running


def exporting(service, **fields):
    """The job, and a path. Its export ends once that exists."""
    job = service.submit({"exporting": str(gate := new_gate(service))}, **fields)
    service.wait_for(Path(f"{gate}.reached").exists)
    return job, gate


@pytest.mark.parametrize("strategy", ["mirrored", "parameter_server"])
def test_another_job_has_the_devices_while_the_first_exports(service, strategy):
    first, gate = exporting(service, gpus=2, strategy=strategy)
    service.wait_for(lambda: devices(service) == ["free", "free"])
    assert all(gone(each["pid"]) for each in starts(service, first))
    assert service.get("/workers")["data"][0]["cpu_job_ids"] == [first]
    assert first in command(service, "workers").stdout
    assert "(freed for other jobs)" in command(service, "show", first).stdout
    charged = service.get(f"/jobs/{first}")["gpu_seconds"]

    service.reach(service.submit({}, gpus=2, priority=1), "succeeded")
    assert service.get(f"/jobs/{first}")["state"] == "running"
    gate.touch()
    done = service.reach(first, "succeeded")
    assert (reasons(done), done["gpu_seconds"]) == (["succeeded"], charged)


def test_no_more_jobs_export_without_devices_than_the_worker_has_devices(service):
    held = [exporting(service, gpus=1) for _ in range(4)]
    waiting = service.submit({}, gpus=1)
    service.wait_for(lambda: "free" in str(service.get(f"/jobs/{waiting}")["waiting"]))
    assert devices(service) == ["assigned", "assigned"]
    for _, gate in held:
        gate.touch()
    for job in (waiting, *(job for job, _ in held)):
        service.reach(job, "succeeded")


def test_exports_that_crash_set_no_device_aside(tmp_path):
    limits = {"max_attempts_without_progress": 1, "max_failed_jobs_per_device": 1}
    with closing(Cluster(tmp_path, **limits)) as small:
        small.start(cpu_devices=1)
        _, gate = exporting(small)  # It takes the only turn, so the next job stays booked.
        small.reach(small.submit({"export_crashes": True}), "failed")
        small.wait_for(lambda: devices(small) != ["assigned"])
        assert devices(small) == ["free"]
        gate.touch()


def test_a_job_that_is_paused_while_it_exports_resumes_from_its_last_checkpoint(service):
    job, gate = exporting(service, gpus=1)
    service.post(f"/jobs/{job}/pause")
    service.reach(job, "paused")
    gate.touch()
    service.post(f"/jobs/{job}/resume")
    assert reasons(service.reach(job, "succeeded")) == ["paused", "succeeded"]
    [loss] = service.get(f"/jobs/{job}/metrics")["data"]
    assert loss["values"] == [0] * 8  # No step was taken again.
