"""The queue, through a real API and worker."""

import pytest

from tests.support.cluster import running_cluster
from tests.system.scripted_jobs import command


@pytest.fixture(scope="module")
def service(request):
    with running_cluster(request, "production") as running:
        yield running


def test_a_higher_priority_preempts_through_a_checkpoint(service):
    low = service.submit({"hold_at": 3}, gpus=2)
    service.wait_for(lambda: (service.get(f"/jobs/{low}")["progress"] or {}).get("step") == 3)
    urgent = service.reach(service.submit({}, priority=1, gpus=2), "succeeded")

    first, second = service.reach(low, "succeeded")["attempts"]
    assert (first["end_reason"], second["end_reason"]) == ("preempted", "succeeded")
    assert first["ended_at"] < urgent["started_at"] < second["started_at"]
    [loss] = service.get(f"/jobs/{low}/metrics")["data"]
    # The scripted loss is the step that its run resumed from.
    assert (loss["steps"], loss["values"]) == (list(range(1, 9)), [0] * 3 + [3] * 5)


def test_a_drained_worker_finishes_its_job_and_takes_no_more_until_enabled(service, tmp_path):
    running = service.submit({"gates": {"1": str(tmp_path / "gate")}})
    service.reach(running, "running")
    waiting = service.submit({}, gpus=2)
    service.reach(waiting, "queued")

    assert running in command(service, "workers", "drain", "first").stdout
    (tmp_path / "gate").touch()
    assert len(service.reach(running, "succeeded")["attempts"]) == 1
    service.wait_for(lambda: "is drained" in service.get(f"/jobs/{waiting}")["waiting"]["reason"])
    assert "Place 1. " in command(service, "show", waiting).stdout
    assert "draining" in command(service, "workers").stdout

    assert command(service, "workers", "enable", "first").stdout == "first: online\n"
    service.reach(waiting, "succeeded")


def test_an_unknown_worker_is_named(service):
    done = command(service, "workers", "drain", "no such")
    assert (done.returncode, "no worker 'no such'" in done.stderr) == (1, True)
