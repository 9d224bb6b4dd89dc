import shutil
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from hubtune.errors import ErrorInfo
from hubtune.store.end_reasons import EndReason
from hubtune.store.fleet import DeviceReading
from tests.support.store_calls import StoreCalls


def test_figures_of_the_queue_the_devices_and_the_failures(service):
    service.app.state.services.scheduler.stop()
    call = StoreCalls(service.database, service.settings)
    call.register("a", [DeviceReading("gpu", 0, "GPU-0", "A100", 800, 200, 0.75)])
    jobs = [call.queue(gpus=gpus) for gpus in (1, 4, 2)]
    for job, seconds in zip(jobs, (1000, 5000, 0), strict=True):
        with service.changing(job) as (_, row):
            row.updated_at -= timedelta(seconds=seconds)
    call.schedule()
    call.end(jobs[0], EndReason.WORKER_LOST)
    service.move(service.submit(), "failed", error=ErrorInfo(code="invalid_labels", message="No."))

    families = text_string_to_metric_families(service.http.get("/metrics").text)
    figures = {
        (sample.name.removeprefix("hubtune_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert (figures["jobs", "queued"], figures["queued_gpus",]) == (3, 7)
    assert figures["longest_wait_seconds",] == pytest.approx(5000, abs=300)
    assert figures["recent_wait_seconds",] == pytest.approx(1000, abs=300)
    assert figures["device_utilization", "gpu:0", "a"] == 0.75
    assert figures["device_memory_used_bytes", "gpu:0", "a"] == 200
    assert figures["recent_failed_attempts", "worker_lost"] == 1
    assert figures["recent_failed_attempts", "stalled"] == 0
    assert figures["recent_failed_jobs", "invalid_labels"] == 1
    assert figures["gpu_seconds", "me"] > 0


def test_readiness_also_needs_the_artifact_store_and_the_schema(service):
    def faults():
        reply = service.anonymous.get("/healthz?ready=true")
        assert service.anonymous.get("/healthz").is_success
        assert str(service.settings.home) not in reply.text
        return None if reply.is_success else (reply.status_code, reply.json()["error"]["code"])

    assert faults() is None
    store = service.settings.home / "artifacts"
    assert not list(store.iterdir())
    shutil.rmtree(store)
    store.touch()
    assert faults() == (503, "storage_failed")
    with service.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert faults() == (503, "unknown_schema")
