"""How soon a job trains elsewhere after its host vanishes, and a cancelled job frees its device.

    python -m benchmarks.failover [--rounds 3]

Two workers with separate caches run whole trainers on PostgreSQL and Redis, with default settings.
A host vanishes by having all its processes frozen, so that it closes no connection.
"""

import argparse
import os
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.service import production_services, service
from hubtune.settings import Settings
from tests.support.cluster import QUICK
from tests.support.forks import ForkServer
from tests.support.tiny_data import TinyData
from tests.support.tiny_models import TinyModels

FAILOVER_TARGET_SECONDS = 60
CANCEL_TARGET_SECONDS = 5
ENDLESS = {"head_epochs": 0, "epochs": 100_000, "patience": 0}


@contextmanager
def vanished(worker):
    parent = psutil.Process(worker.process.pid)
    processes = [parent, *parent.children(recursive=True)]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in reversed(processes):
            process.resume()


def one_round(cluster, spec):
    job = cluster.post("/jobs", **spec)["id"]

    def view():
        time.sleep(0.1)  # Polling takes CPU from what it measures.
        return cluster.get(f"/jobs/{job}")

    def progress():
        return view()["progress"] or {}

    def newest_checkpoint():
        return max((c["step"] for c in cluster.get(f"/jobs/{job}/checkpoints")["data"]), default=0)

    def held_on(host):
        [worker] = [each for each in cluster.get("/workers")["data"] if each["name"] == host]
        return any(device["job_id"] == job for device in worker["devices"])

    cluster.wait_for(newest_checkpoint, timeout=600)
    [lost] = view()["attempts"][0]["hosts"]
    with vanished(cluster.services[lost]):
        began = time.monotonic()
        cluster.wait_for(lambda: progress().get("phase") == "starting", timeout=600)
        placed, resumed_from = time.monotonic() - began, newest_checkpoint()
        cluster.wait_for(lambda: (progress().get("step") or 0) > resumed_from, timeout=600)
        training = time.monotonic() - began

        [host] = view()["attempts"][1]["hosts"]
        assert host != lost
        assert held_on(host)
        began = time.monotonic()
        cluster.post(f"/jobs/{job}/cancel")
        cluster.wait_for(lambda: not held_on(host))
        freed = time.monotonic() - began
    cluster.wait_for(lambda: not held_on(lost))
    return placed, training, freed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    defaults = {name: Settings.model_fields[name].default for name in QUICK}
    with tempfile.TemporaryDirectory() as scratch, production_services() as services:
        folder = Path(scratch)
        (data := folder / "data").mkdir()
        with closing(ForkServer()) as forks:
            model = TinyModels(data, forks).image_saved_model
        images = TinyData(data).images
        spec = {"model": str(model), "dataset": str(images), "hyperparameters": ENDLESS}
        settings = defaults | services | {"artifact_url": folder / "shared"}
        with service(folder, cpu_devices=1, **settings) as (cluster, _):
            cluster.settings["home"] = folder / "second"
            cluster.add_worker("second", 1)
            met = True
            for _ in range(rounds):
                placed, training, freed = one_round(cluster, spec)
                met &= training <= FAILOVER_TARGET_SECONDS and freed <= CANCEL_TARGET_SECONDS
                print(
                    f"Taken up elsewhere in {placed:.1f} s, training in {training:.1f} s. "
                    f"Cancelled and freed in {freed:.1f} s. "
                    f"Load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.",
                    flush=True,
                )
    if not met:
        raise SystemExit(
            f"The targets are {FAILOVER_TARGET_SECONDS} s and {CANCEL_TARGET_SECONDS} s."
        )


if __name__ == "__main__":
    main()
