"""A real API and worker for the benchmarks, on SQLite or on PostgreSQL and Redis."""

import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import hubtune
from hubtune.settings import Settings
from tests.support.cluster import TOKEN, Cluster
from tests.support.servers import Postgres, Redis, postgres_programs, redis_program


@contextmanager
def production_services():
    """Yields the settings that point at a new PostgreSQL and a new Redis."""
    with ExitStack() as stack:
        servers = []
        for kind, program in ((Postgres, postgres_programs()), (Redis, redis_program())):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            servers.append(kind(program, folder).start())
            stack.callback(servers[-1].stop)
            servers[-1].wait_until_ready()
        yield {"database_url": servers[0].new_database(), "broker_url": servers[1].url}


@contextmanager
def service(folder, *, cpu_devices=2, **settings):
    """Yields the cluster and a client of it."""
    usual = Settings.model_construct()
    names = ("trainer_command", "schedule_seconds", "heartbeat_seconds", "lease_seconds")
    settings = {name: getattr(usual, name) for name in names} | settings
    with closing(Cluster(folder, **settings)) as cluster:
        cluster.start(cpu_devices)
        with hubtune.Client(cluster.url, TOKEN) as client:
            yield cluster, client
