"""A real API and real workers as processes, on the embedded or the production services."""

import json
import os
import sys
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx2
import pytest

from hubtune.settings import Settings
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import upgrade
from tests.support import scripted_trainer
from tests.support.servers import Service, free_port, wait_for

SETUPS = ["embedded", "production"]
TOKEN = "a-key-for-the-tests-alone-0123456789"
QUICK = {
    "schedule_seconds": 0.2,
    "heartbeat_seconds": 0.3,
    "lease_seconds": 20,
    "retry_backoff_seconds": 0.1,
    "max_attempts_without_progress": 3,
}


def environment(**settings):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("HUBTUNE_")}
    return ours | {
        f"HUBTUNE_{name.upper()}": json.dumps(value) if isinstance(value, list) else str(value)
        for name, value in settings.items()
    }


def scripted_spec(folder, script):
    (model := folder / "model").mkdir(parents=True, exist_ok=True)
    (model / "saved_model.pb").write_text("scripted")
    (dataset := folder / f"{uuid.uuid4().hex}.json").write_text(json.dumps(script))
    return {"model": str(model), "dataset": str(dataset)}


class Cluster:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.settings = {
            "home": folder / "home",
            "token": TOKEN,
            "data_roots": folder / "data",
            "worker_address": "127.0.0.1",
            "trainer_command": scripted_trainer.COMMAND,
            **QUICK,
            **settings,
        }
        self.services = {}
        self._stack = ExitStack()
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        headers = {"Authorization": f"Bearer {TOKEN}"}
        client = httpx2.Client(base_url=self.url, headers=headers, timeout=150, trust_env=False)
        self.http = self._stack.enter_context(client)

    def start(self, cpu_devices=2, launcher=(), name="first"):
        where = Settings(home=self.settings["home"], database_url=self.settings.get("database_url"))
        with closing(Database(where)) as database:
            upgrade(database)
        self._start("api", "hubtune.api", "--host", "127.0.0.1", "--port", self._port)
        self.add_worker(name, cpu_devices, launcher)

    def serve(self):
        """Start `hubtune serve` in place of an API and a worker."""
        program = [sys.executable, "-c", "from hubtune.cli.main import main; main()"]
        self._run("serve", [*program, "serve", "--port", self._port, "--cpu-devices", 2])
        self.await_api()

    def add_api(self, name):
        """It gets no requests, but its background loops run."""
        self._start(name, "hubtune.api", "--host", "127.0.0.1", "--port", free_port())

    def add_worker(self, name, cpu_devices, launcher=()):
        options = ["--name", name, "--cpu-devices", cpu_devices]
        worker = self._run(name, [*launcher, sys.executable, "-m", "hubtune.workers", *options])
        self.wait_for(lambda: self._online(name))
        return worker

    def await_api(self):
        def healthy():
            with suppress(httpx2.TransportError):
                return self.http.get("/healthz").is_success
            return False

        self.wait_for(healthy)

    def close(self):
        self._stack.close()

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def post(self, path, **body):
        reply = self.http.post(path, json=body or None)
        assert reply.is_success, reply.text
        return reply.json()

    def submit(self, script, **fields):
        return self.post("/jobs", **scripted_spec(self.folder / "data", script), **fields)["id"]

    def wait_for(self, condition, timeout=90):
        return wait_for(condition, timeout, self.output)

    def reach(self, job_id, state, timeout=90):
        def arrived():
            job = self.get(f"/jobs/{job_id}")
            return job if job["state"] in (state, "succeeded", "failed", "cancelled") else None

        job = self.wait_for(arrived, timeout)
        assert job["state"] == state, (job, self.get(f"/jobs/{job_id}/logs"), self.output())
        return job

    def output(self):
        return "\n".join(f"--- {n}\n{s.output()[-3000:]}" for n, s in self.services.items())

    def _online(self, name):
        assert all(self.services[n].process.poll() is None for n in ("api", name)), self.output()
        with suppress(httpx2.TransportError):
            workers = self.get("/workers")["data"]
            return any(w["name"] == name and w["state"] == "online" for w in workers)
        return False

    def _start(self, name, module, *arguments):
        return self._run(name, [sys.executable, "-m", module, *arguments])

    def _run(self, name, command):
        log, env = self.folder / f"{name}.log", environment(**self.settings)
        service = self.services[name] = Service(command, log, env=env, cwd=self.folder).start()
        self._stack.callback(service.stop)
        return service


@contextmanager
def running_cluster(request, setup, launcher=(), **settings):
    folder = request.getfixturevalue("tmp_path_factory").mktemp("cluster")
    if setup == "production":
        broker = request.getfixturevalue("redis_server")
        broker.empty()
        settings = {
            "database_url": request.getfixturevalue("postgres_server").new_database(),
            "broker_url": broker.url,
            "artifact_url": folder / "shared",
            **settings,
        }
    with closing(Cluster(folder, **settings)) as cluster:
        cluster.start(launcher=launcher)
        yield cluster


@pytest.fixture(scope="module", params=SETUPS)
def cluster(request):
    """One API and one worker with two devices and the scripted trainer, shared by a module."""
    # With no second message, and no pick-up by heartbeat, each job proves that Celery delivers.
    with running_cluster(request, request.param, resend_seconds=3600) as running:
        yield running
