"""The chaos run's services, and how each is killed or frozen and brought back."""

import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from hubtune.settings import Settings
from hubtune.store import queries
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import upgrade
from tests.support.cluster import TOKEN, environment
from tests.support.servers import Postgres, Redis, Service, free_port, wait_for

APIS = ["api-1", "api-2"]
WORKERS = ["worker-1", "worker-2", "worker-3"]
LEASE_SECONDS = 6

SETTINGS = {
    "token": TOKEN,
    "worker_address": "127.0.0.1",
    "lease_seconds": LEASE_SECONDS,
    "schedule_seconds": 0.5,
    "heartbeat_seconds": 0.5,
    "resend_seconds": 1,
    "retry_backoff_seconds": 0.2,
    "max_retry_backoff_seconds": 1,
    "peer_timeout_seconds": 30,
    "validation_slots": 1,
    # At this rate of faults, giving up on a job or a device would be right, and is not the test.
    "max_attempts_without_progress": 1000,
    "max_failed_jobs_per_device": 1000,
}


class Fleet:
    def __init__(self, folder):
        self._folder = folder
        self._stack = ExitStack()
        self._services = {}
        self.urls = []

    def start(self, **settings):
        debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
        initdb = Path(max(debian, default=shutil.which("initdb"))).resolve()
        # PostgreSQL may run as another user, who cannot enter the run's folder.
        own = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = self._add("postgres", Postgres(initdb.parent, own)).wait_until_ready()
        redis = self._add("redis", Redis("redis-server", self._folder)).wait_until_ready()
        url = postgres.new_database()
        self.database = Database(Settings(home=self._folder, database_url=url))
        self._stack.callback(self.database.close)
        upgrade(self.database)

        settings |= {"database_url": url, "broker_url": redis.url, **SETTINGS}
        settings["artifact_url"] = self._folder / "artifacts"
        for name in APIS:
            self.urls.append(f"http://127.0.0.1:{(port := free_port())}")
            self._program(name, settings, "hubtune.api", "--host", "127.0.0.1", "--port", port)
        for name in WORKERS:
            self._program(name, settings, "hubtune.workers", "--name", name, "--cpu-devices", 2)
        wait_for(self._all_registered)

    def _all_registered(self):
        self.require_up(but=())
        with self.database.read() as session:
            return len(queries.workers(session)) == len(WORKERS)

    def hit(self, name, action):
        """Returns what brings it back. A worker is hit alone, and its trainers are not."""
        service = self._services[name]
        if action == "freeze":
            service.freeze()
            return service.thaw
        children = []
        if name == "postgres":
            service.freeze()  # So that it forks no child unseen.
            children = psutil.Process(service.process.pid).children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        service.kill()

        def restart():
            # PostgreSQL will not start while a process is attached to its old shared memory.
            wait_for(lambda: all(map(_is_gone, children)))
            service.start()

        return restart

    def require_up(self, but):
        for name, service in self._services.items():
            if name in but or (status := service.process.poll()) is None:
                continue
            last_words = service.output()[-2000:].rstrip()
            # An API refuses to start without its database, and leaves retrying to its supervisor.
            if name in APIS and last_words.rpartition("\n")[2].startswith("Error (unavailable)"):
                service.start()
            else:
                raise ChildProcessError(f"{name} exited by itself, status {status}:\n{last_words}")

    def wait_for_database(self):
        self._services["postgres"].wait_until_ready()

    def close(self):
        self._stack.close()

    def _program(self, name, settings, *command):
        env = environment(home=self._folder / name, **settings)
        log = self._folder / f"{name}.log"
        self._add(name, Service([sys.executable, "-m", *command], log, env=env, cwd=self._folder))

    def _add(self, name, service):
        self._services[name] = service.start()
        self._stack.callback(service.stop)
        return service


def _is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
