"""The real API on a loopback port, with no worker: tests write what a worker would."""

import io
import socket
import tarfile
import threading
import time
from contextlib import closing, contextmanager

import httpx2
import pytest
import uvicorn

import hubtune
from hubtune.api.app import create_app
from hubtune.settings import Settings
from hubtune.store import metrics
from hubtune.store.lifecycle.states import add_event, lock_job, move
from hubtune.store.sql import schema, tables
from hubtune.store.sql.database import Database, now
from hubtune.views import JobState

TOKEN = "the-admin-key"
SPEC = {"model": "hf://some/model", "dataset": "file:///data/photos"}


def eventually(probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return found


class Service:
    def __init__(self, settings):
        self.settings = settings
        with closing(Database(settings)) as database:
            schema.upgrade(database)
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"
        self.anonymous = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)
        self.http.headers["Authorization"] = f"Bearer {TOKEN}"
        self.client = hubtune.Client(self.url, TOKEN)

    def start(self):
        self.app = create_app(self.settings)
        self.database = self.app.state.services.database
        self.artifacts = self.app.state.services.artifacts
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self._server = uvicorn.Server(
            uvicorn.Config(self.app, log_config=None, ws="none", timeout_graceful_shutdown=0.2)
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        eventually(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def close(self):
        for client in (self.anonymous, self.http, self.client):
            client.close()
        self.stop()

    def key(self, name, **fields):
        """The headers of a new key."""
        return {"Authorization": f"Bearer {self.client.keys.create(name, **fields).secret}"}

    def submit(self, headers=None, **fields):
        reply = self.http.post("/jobs", json=SPEC | fields, headers=headers)
        assert reply.status_code == 201, reply.text
        return reply.json()["id"]

    @contextmanager
    def changing(self, job_id):
        with self.database.write() as session:
            yield session, lock_job(session, job_id)

    def move(self, job_id, *states, error=None):
        with self.changing(job_id) as (session, job):
            for state in states:
                move(session, job, JobState(state), error=error)

    def measure(self, job_id, split, name, values_by_step):
        with self.changing(job_id) as (session, job):
            points = [
                {"split": split, "name": name, "step": step, "value": value}
                for step, value in values_by_step.items()
            ]
            metrics.add(session, job, points)
            add_event(session, job, "metrics", {"points": points})

    def log(self, job_id, *messages):
        with self.changing(job_id) as (session, job):
            for message in messages:
                job.log_count += 1
                session.add(
                    tables.LogLine(
                        job_id=job_id, id=job.log_count, message=message, created_at=now(session)
                    )
                )

    def succeed(self, job_id):
        """End a job with a small export, and return that file's key."""
        path = self.settings.home / "saved_model.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            for name in ("saved_model.pb", "variables/variables.index"):
                member = tarfile.TarInfo(name)
                member.size = len(name)
                archive.addfile(member, io.BytesIO(name.encode()))
        stored = self.artifacts.put(f"jobs/{job_id}/attempt/{path.name}", path)
        with self.changing(job_id) as (session, job):
            session.add(tables.Artifact(job_id=job_id, name=path.name, **vars(stored)))
            job.result = {"metrics": {"loss": 0.25, "accuracy": 0.875}, "best_step": 3}
            move(session, job, JobState.SUCCEEDED)
        return stored.key

    def uploaded(self, uri):
        with self.artifacts.open(uri.replace("upload://", "uploads/")) as file:
            return file.read()


def settings_in(home, **changes):
    """Never the services that the developer's own HUBTUNE_* variables name."""
    services = dict.fromkeys(("database_url", "broker_url", "artifact_url"))
    limits = {"max_request_bytes": 500_000, "max_upload_bytes": 4_000_000}
    return Settings(home=home, **{"token": TOKEN} | services | limits | changes)


@pytest.fixture
def service(tmp_path):
    with closing(Service(settings_in(tmp_path / "home"))) as started:
        yield started
