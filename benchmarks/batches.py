"""A large batch on a real worker that is killed halfway, beside a small one and a bare loop.

    python -m benchmarks.batches BANKING77

The texts are Banking77's, each with its row's number added, so that no two are equal.
"""

import csv
import signal
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import psutil

from .pretrained import MINILM
from .service import service

LARGE, SMALL = 100_000, 10_000
BARE_LOOP = """
import csv, sys, time
import tensorflow as tf, tensorflow_text
start = time.monotonic()
serve = (model := tf.saved_model.load(sys.argv[1])).signatures["serving_default"]
texts = sorted((row[1] for row in csv.reader(open(sys.argv[2], newline=""))), key=len)
for at in range(0, len(texts), 32):
    serve(inputs=tf.constant(texts[at : at + 32]))["label"].numpy()
print(time.monotonic() - start)
"""


def write_table(source, path, count):
    with source.open(newline="") as file, path.open("w", newline="") as out:
        header, *rows = csv.reader(file)
        numbered = enumerate(islice(cycle(rows), count))
        csv.writer(out).writerow(["id", *header])
        csv.writer(out).writerows((at, f"{text} {at}", label) for at, (text, label) in numbered)
    return path


def followed(cluster, batch, kill_at=None):
    """The most memory that a trainer took, and the seconds for which the batch ran."""
    peak = 0
    while not batch.refresh().state.ended:
        worker = cluster.services["first"].process
        try:
            children = psutil.Process(worker.pid).children(recursive=True)
            # Mapped libraries count in a fresh process, and hardly in a forked one.
            sizes = (each.memory_info() for each in children)
            peak = max([peak, *(each.rss - each.shared for each in sizes)])
        except psutil.NoSuchProcess:
            continue
        if kill_at and batch.progress and batch.progress.step >= kill_at:
            kill_at = None
            worker.send_signal(signal.SIGKILL)
            worker.wait()
            cluster.add_worker("first", 2)
        time.sleep(0.5)
    assert batch.state == "succeeded", batch.error
    return peak, sum((each.ended_at - each.started_at).total_seconds() for each in batch.attempts)


def main(data):
    with tempfile.TemporaryDirectory() as name, service(folder := Path(name)) as (cluster, client):
        few = write_table(data / "train.csv", folder / "few.csv", 400)
        head = {
            "columns": {"text": "text", "label": "category"},
            "hyperparameters": {"fine_tune": False},
        }
        job = client.jobs.create(MINILM, few, **head).wait()
        small, large = (
            write_table(data / "train.csv", folder / f"{count}.csv", count)
            for count in (SMALL, LARGE)
        )
        small_peak, _ = followed(cluster, job.batch(small))
        batch = job.batch(large)
        large_peak, seconds = followed(cluster, batch, kill_at=LARGE // 2)
        with batch.download(folder / "out.csv").open(newline="") as file:
            ids = [row["id"] for row in csv.DictReader(file) if row["prediction"]]
        command = [sys.executable, "-c", BARE_LOOP, job.download(folder / "model"), large]
        quick = {"TF_ENABLE_ONEDNN_OPTS": "1"}
        bare = float(subprocess.run(command, env=quick, capture_output=True, check=True).stdout)
    ends = ", ".join(
        f"{each.end_reason} in {(each.ended_at - each.started_at).seconds} s"
        for each in batch.attempts
    )
    print(f"Attempts: {ends}. Every row once, in order: {ids == [*map(str, range(LARGE))]}.")
    print(f"Memory: {large_peak / 1e6:,.0f} MB, and {small_peak / 1e6:,.0f} MB for {SMALL:,} rows.")
    print(
        f"Its attempts took {seconds:.0f} s and the bare loop {bare:.0f} s: {bare / seconds:.2f}."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
