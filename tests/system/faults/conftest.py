import pytest

from tests.support.cluster import running_cluster
from tests.system.scripted_jobs import devices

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


@pytest.fixture(scope="package")
def impatient(request):
    """PostgreSQL, Redis, an API and the worker `first`, with limits that are soon met."""
    with running_cluster(request, "production", **IMPATIENT) as running:
        yield running


@pytest.fixture
def cluster(impatient):
    impatient.wait_for(lambda: devices(impatient) == ["free", "free"])
    return impatient
