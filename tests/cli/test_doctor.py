import json
import subprocess
import sys

import pytest

from hubtune.doctor import gpus, services
from hubtune.settings import Settings
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import upgrade
from tests.support.cluster import environment


def test_each_fault_comes_with_its_fix_and_no_password(tmp_path, postgres_server, redis_server):
    (tmp_path / "file").touch()
    settings = environment(
        home=tmp_path,
        database_url=postgres_server.new_database().replace("@", ":SECRET@"),
        broker_url=redis_server.url.replace("//", "//nobody:SECRET@"),
        artifact_url=tmp_path / "file",
    )
    command = [
        sys.executable,
        "-c",
        "from hubtune.cli.main import main; main()",
        "doctor",
        "--json",
    ]
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    found = {each["check"]: each for each in json.loads(done.stdout)}
    failed = {name: each["fix"] for name, each in found.items() if each["status"] == "failed"}

    assert done.returncode == 1
    assert set(failed) == {"database", "broker", "artifact store"}
    assert "hubtune db upgrade" in failed["database"]
    assert found["tensorflow"]["status"] == "ok"
    assert "SECRET" not in done.stdout + done.stderr


def test_services_that_work(tmp_path, postgres_server, redis_server):
    urls = {"database_url": postgres_server.new_database(), "broker_url": redis_server.url}
    settings = Settings(home=tmp_path, **urls)
    upgrade(database := Database(settings))
    database.close()
    checks = (services.database, services.broker, services.artifacts)
    assert [check(settings).status for check in checks] == ["ok"] * 3


@pytest.mark.parametrize(
    ("driver", "seen", "statuses", "fix"),
    [
        ("570.86.10", 2, ("ok", "ok"), None),
        ("570.86.10", 0, ("ok", "failed"), "[gpu]"),
        ("470.57", 1, ("failed", "warning"), "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_with_two_gpus(monkeypatch, driver, seen, statuses, fix):
    monkeypatch.setattr(gpus, "_nvml", lambda: (2, driver))
    monkeypatch.setattr(gpus, "_COUNT_GPUS", f"print({seen})")
    found = gpus.driver(None), gpus.tensorflow(None)
    assert tuple(each.status for each in found) == statuses
    assert fix in found[1].fix if fix else found[1].fix is None
