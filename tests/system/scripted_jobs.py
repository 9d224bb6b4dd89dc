"""Reading back what a scripted job did."""

import json
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.cluster import TOKEN, environment

KEPT = {"checkpoint.2", "checkpoint.6", "checkpoint.8", "saved_model.tar.gz"}
"""The files of a job that has run all of its 8 steps."""


def command(service, *arguments):
    return subprocess.run(
        [Path(sys.executable).with_name("hubtune"), *arguments],
        env=environment(url=service.url, token=TOKEN, home=service.settings["home"]),
        capture_output=True,
        text=True,
    )


def losses(cluster, job):
    series = cluster.get(f"/jobs/{job}/metrics")["data"]
    return list(zip(series[0]["steps"], series[0]["values"], strict=True)) if series else []


def starts(cluster, job):
    lines = log(cluster, job).splitlines()
    return [json.loads(line.split("started ", 1)[1]) for line in lines if "started " in line]


def checkpoints(cluster, job):
    return sorted(each["step"] for each in cluster.get(f"/jobs/{job}/checkpoints")["data"])


def held_at_step_3(cluster, script=None, **fields):
    job = cluster.submit(script or {"hold_at": 3}, **fields)
    cluster.wait_for(lambda: len(losses(cluster, job)) == 3 and checkpoints(cluster, job) == [2])
    return job


def paused_after_step_3(cluster):
    job = held_at_step_3(cluster)
    cluster.post(f"/jobs/{job}/pause")
    cluster.reach(job, "paused")
    return job


def reasons(job):
    return [attempt["end_reason"] for attempt in job["attempts"]]


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def log(cluster, job):
    return "\n".join(line["message"] for line in cluster.get(f"/jobs/{job}/logs")["data"])


def resumed_from(step):
    """The losses of 8 steps: each value is the step from which its trainer started."""
    return [(each, 0 if each <= step else step) for each in range(1, 9)]


def new_gate(cluster):
    return cluster.folder / uuid.uuid4().hex


def gated_at_step_3(cluster, **fields):
    """The job, and a path. It goes on once that exists."""
    gate = new_gate(cluster)
    return held_at_step_3(cluster, {"gates": {3: str(gate)}}, **fields), gate


def devices(cluster, worker="first"):
    [found] = [each for each in cluster.get("/workers")["data"] if each["name"] == worker]
    return [device["state"] for device in found["devices"]]


def stored_files(cluster, job):
    folder = cluster.settings["artifact_url"] / "jobs" / job
    return {path.name: path for path in folder.glob("*/*/*/*")}
