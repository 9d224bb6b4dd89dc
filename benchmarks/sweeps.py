"""Sweeps through a real service: whether devices and kills change one, and what one costs.

python -m benchmarks.sweeps alike BANKING77
python -m benchmarks.sweeps cost FLOWER_PHOTOS

`alike` runs one sweep on 1 device and on 3 with kills, and once more without halving.
`cost` times a head-only job beside a sweep of it, each on a service of its own.
"""

import argparse
import csv
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.support import sweeps

from .pretrained import RESNET, fetch_model
from .service import service
from .timing import await_idle_machine

SMALL_BERT = "hf://google/bert_uncased_L-2_H-128_A-2"
DROPOUT = {"hyperparameters.dropout": {"min": 0.05, "max": 0.4}}
SEARCH = {sweeps.RATE: {"min": 1e-5, "max": 1e-2, "log": True}, **DROPOUT}
PATIENCE_SECONDS = 3600


def some_intents(banking77, path, count=20):
    with (banking77 / "train.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    kept = random.Random(0).sample(sorted({label for _, label in rows}), count)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *(row for row in rows if row[1] in kept)])
    return path


def run(cluster, *, kills=False, **spec):
    sweep = cluster.post("/sweeps", **spec)["id"]
    if kills:
        midway = spec["trials"] // 2

        def trains_midway(view):
            return any(each["state"] == "running" for each in view["trials"][midway:])

        sweeps.view_when(cluster, sweep, trains_midway, PATIENCE_SECONDS)
        sweeps.kill_and_restart(cluster, "api", "first")
    return sweeps.ended(cluster, sweep, timeout=PATIENCE_SECONDS)


def seconds_of(client, view):
    sweep = client.sweeps.get(view["id"])
    return (sweep.finished_at - sweep.created_at).total_seconds()


def alike(asked, folder):
    model = fetch_model(asked.model or SMALL_BERT, folder / "model")
    data = some_intents(asked.data, folder / "intents.csv")
    how = {"epochs": 4, "head_epochs": asked.head_epochs}
    job = {"model": str(model), "dataset": str(data), "hyperparameters": how}
    # Drawn at random, the trials are the same with and without halving.
    spec = {"job": job, "search": SEARCH, "trials": asked.trials or 12, "method": "random"}
    spec["seed"] = asked.seed

    with ProcessPoolExecutor(2) as pool:
        views = pool.map(partial(on_own_service, folder, spec), (1, 3), (False, True))
        alone, killed = map(sweeps.decisions, views)
    print(f"The same trials, prunings and winner on 3 devices with kills: {alone == killed}")


def on_own_service(folder, spec, devices, kills):
    roots = "{model},{dataset}".format(**spec["job"])
    (where := folder / f"{devices}-{kills}").mkdir()
    with service(where, cpu_devices=devices, data_roots=roots) as (cluster, _):
        view = run(cluster, kills=kills, **spec)
        trials = cluster.get("/jobs", sweep=view["id"])["data"]
        lost = sum(a["end_reason"] == "worker_lost" for j in trials for a in j["attempts"])
        winner = sweeps.winner_of(view)["number"]
        print(f"{devices} device(s), {lost} attempts killed: trial {winner} wins", flush=True)
        if kills:
            compare(cluster, view, run(cluster, halving=False, **spec))
    return view


def compare(cluster, halved, whole):
    for trial, in_full in zip(halved["trials"], whole["trials"], strict=True):
        assert trial["settings"] == in_full["settings"]
        print(trial["number"], trial["settings"], trial["scores"], "whole:", in_full["score"])
    taken, every = (sum(each["steps"] for each in view["trials"]) for view in (halved, whole))
    print(f"Steps of every phase: {taken} of {every}, or {taken / every:.0%}.")
    phases = cluster.get(f"/jobs/{whole['best_job_id']}")["resolved"]["phases"]
    earlier = (phases[-1]["first_step"] - 1) * len(whole["trials"])
    taken, every = taken - earlier, every - earlier
    print(f"Steps of the last phase: {taken} of {every}, or {taken / every:.0%}.")
    winners = [view["best_job_id"] for view in (whole, halved)]
    [lead] = cluster.get("/comparisons", job=winners)["leads"]
    best = sweeps.winner_of(whole)["number"]
    print(f"Trained whole, trial {best} is the best. Over the winner: {lead}", flush=True)


def cost(asked, folder):
    model = fetch_model(asked.model or RESNET, folder / "model")
    spec = {"model": str(model), "dataset": str(asked.data)}
    spec["hyperparameters"] = {"fine_tune": False}
    seconds = {}
    for name in ("sweep", "job"):
        (where := folder / name).mkdir()
        roots = f"{model},{asked.data}"
        with service(where, cpu_devices=asked.devices, data_roots=roots) as (cluster, client):
            if not asked.at_once:
                await_idle_machine()
            if name == "sweep":
                view = run(cluster, job=spec, trials=asked.trials or 20)
                seconds[name] = seconds_of(client, view)
                print(sweeps.winner_of(view), view["lead"])
            else:
                done = client.jobs.create(**spec).wait(progress=False)
                seconds[name] = (done.finished_at - done.created_at).total_seconds()
        ratio = seconds["sweep"] / seconds[name]
        print(f"cold {name}: {seconds[name]:.1f} s. The sweep takes {ratio:.2f} of it.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["alike", "cost"])
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--model")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--head-epochs", type=int, default=0, help="for `alike`")
    parser.add_argument("--seed", type=int, default=1, help="for `alike`")
    parser.add_argument("--devices", type=int, default=2, help="for `cost`")
    parser.add_argument("--at-once", action="store_true", help="do not wait for an idle machine")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        {"alike": alike, "cost": cost}[asked.part](asked, Path(name))


if __name__ == "__main__":
    main()
