import pickle

import pytest

from hubtune.errors import Refusal
from hubtune.settings import Settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LEASE_SECONDS", "20s"),
        ("LEASE_SECONDS", "1"),
        ("HEARTBEAT_SECONDS", "30"),
        ("SCHEDULE_SECONDS", "0"),
        ("STALL_TIMEOUT_SECONDS", "inf"),
        ("WARM_MODELS", "0"),
        ("VALIDATION_SLOTS", "-1"),
        ("WORKER_LAST_PORT", "70000"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(f"HUBTUNE_{name}", value)
    with pytest.raises(Refusal, match=f"HUBTUNE_{name}") as refusal:
        Settings()
    assert refusal.value.code == "invalid_setting"


def test_an_error_survives_the_trip_from_another_process():
    error = pickle.loads(pickle.dumps(Refusal("code", "Bad.", param="gpus", hint="Mend it.")))
    assert (type(error), error.param, str(error)) == (Refusal, "gpus", "Bad. Mend it.")
