"""A large fleet's load, on PostgreSQL with 100,000 jobs stored: submitting, streams, scheduling.

python -m benchmarks.fleet [--jobs N]
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import text, update

from hubtune.scheduling.passes import run_pass
from hubtune.settings import Settings
from hubtune.store import fleet, keys, metrics
from hubtune.store.lifecycle.states import add_event, lock_job
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import upgrade
from hubtune.store.sql.tables import Job
from hubtune.views import Role
from tests.support.cluster import TOKEN, Cluster, environment
from tests.support.servers import Service, free_port

from .reads import fill_jobs
from .service import production_services

CLIENTS, SECONDS, ROUNDS = 8, 4, 3
STREAMS = 500
QUEUED, HOSTS, GPUS_EACH, KEYS = 10_000, 125, 8, 20
BODY = json.dumps({"model": "hf://timm/resnet18.a1_in1k", "dataset": "s3://photos/a.zip"})


def request(method, path, body=""):
    """Raw HTTP, since a client library would take more of the two cores than the server."""
    head = f"Host: h\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json"
    return (
        f"{method} {path} HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )


async def post_rate(port):
    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        count = 0
        while time.monotonic() < began + SECONDS:
            writer.write(request("POST", "/jobs", BODY))
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            assert head.startswith(b"http/1.1 201"), body
            count += 1
        writer.close()
        return count

    began = time.monotonic()
    counts = await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return sum(counts) / (time.monotonic() - began)


def submitting(cluster, port):
    bare_port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.peers.bare_insert:app"]
    command += ["--port", bare_port, "--no-access-log"]
    bare = Service(
        command, cluster.folder / "bare.log", env=environment(**cluster.settings)
    ).start()
    try:
        cluster.wait_for(lambda: "Uvicorn running" in bare.output())
        rates = []
        for _ in range(ROUNDS):
            time.sleep(4)  # Until the scheduler has calmed down, which would slow the peer.
            rates.append([asyncio.run(post_rate(each)) for each in (bare_port, port)])
    finally:
        bare.stop()
    theirs, ours = map(statistics.median, zip(*rates, strict=True))
    print(f"POST /jobs: {ours:.0f}/s, the bare route: {theirs:.0f}/s, ratio {ours / theirs:.2f}")
    return ours / theirs >= 1 / 3


async def streaming(database, port, job_ids, label):
    def measure(step):
        """All in one commit, so that every stream is due at once."""
        points = [{"split": "train", "name": "loss", "step": step, "value": 0.5}]
        with database.write() as session:
            for job in (lock_job(session, job_id) for job_id in set(job_ids)):
                metrics.add(session, job, points)
                add_event(session, job, "metrics", {"points": points})
            session.flush()
            return time.monotonic()

    async def arrival(reader, step):
        await reader.readuntil(f'"step":{step},'.encode())
        return time.monotonic()

    streams = []
    for job_id in job_ids:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(request("GET", f"/jobs/{job_id}/events/stream"))
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        streams.append((reader, writer))
    delays = []
    for step in range(1, 6):
        await asyncio.sleep(0.5)
        sent = measure(step)
        arrivals = await asyncio.gather(*(arrival(reader, step) for reader, _ in streams))
        delays.append(max(arrivals) - sent)
    for _, writer in streams:
        writer.close()
    print(f"{len(streams)} streams {label}: the slowest of 5 metrics took {max(delays):.2f} s")
    return max(delays) < 1


def scheduling(database, settings, job_ids):
    with database.write() as session:
        session.execute(update(Job).where(Job.state != "succeeded").values(state="cancelled"))
        for host in (f"host-{n}" for n in range(HOSTS)):
            gpus = [fleet.DeviceReading("gpu", n, f"{host}-{n}") for n in range(GPUS_EACH)]
            fleet.register(session, settings, host, host, host, gpus)
        key_ids = [keys.create(session, f"user-{n}", Role.MEMBER, 64, 9).id for n in range(KEYS)]
        queue = [
            {"id": job_id, "state": "queued", "gpus": (1, 1, 2, 4, 8, 16)[n % 6]}
            | {"priority": n % 3, "key_id": key_ids[n % KEYS] if n % 7 < 5 else None}
            for n, job_id in enumerate(job_ids)
        ]
        session.execute(update(Job), queue)
        session.execute(text("ANALYZE jobs"))
    times, started = [], []
    while started[-3:] != [0] * 3:  # From an empty fleet until it has been full for three passes.
        began = time.monotonic()
        with database.write() as session:
            started.append(len(run_pass(session, settings)))
        times.append(time.monotonic() - began)
    print(
        f"{len(times)} passes over {len(job_ids):,} queued jobs and {HOSTS * GPUS_EACH:,} devices: "
        f"median {statistics.median(times):.2f} s, slowest {max(times):.2f} s"
    )
    return max(times) < 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    count = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as name, production_services() as services:
        patient = {"lease_seconds": 3600, "resend_seconds": 3600, "database_timeout_seconds": 300}
        settings = Settings(home=Path(name), **services, **patient)
        with closing(Database(settings)) as database:
            upgrade(database)
            ids = fill_jobs(database, count)
            with database.write() as session:
                session.execute(text("ANALYZE"))  # What PostgreSQL does by itself within a minute.
            usual = {"schedule_seconds": Settings.model_construct().schedule_seconds}
            with closing(Cluster(Path(name), **services, **usual)) as cluster:
                cluster.start()
                port, queued = int(cluster.url.rpartition(":")[2]), ids[::20]
                cluster.services["first"].stop()  # Or it would fetch what the jobs name.
                met = [submitting(cluster, port)]
                for watched, label in (
                    (queued[:1] * STREAMS, "of one job"),
                    (queued[1 : STREAMS + 1], "of as many jobs"),
                ):
                    met.append(asyncio.run(streaming(database, port, watched, label)))
            met.append(scheduling(database, settings, ids[-QUEUED:]))
    if not all(met):
        raise SystemExit(
            "A target was missed: a third of the bare rate, and a second for the rest."
        )


if __name__ == "__main__":
    main()
