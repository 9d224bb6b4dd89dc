"""hubtune beside the scripts in benchmarks/peers, on the same model, data and split.

    python -m benchmarks.speed {head,short-job,text-rate,image-rate} DATA [--torch PYTHON]

DATA is a folder of class folders for `head` and `image-rate`, and otherwise a CSV file of texts
and labels. PYTHON is that of an environment with benchmarks/peers/requirements.txt.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from hubtune.settings import Settings
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.workers.fetch.snapshots import restore_snapshot

from .pretrained import MINILM, RESNET, fetch_model
from .samples import split_images, split_rows
from .service import service
from .timing import await_idle_machine, timed_job

PEERS = Path(__file__).with_name("peers")
IMPORTS = "import tensorflow, keras, keras_hub, tensorflow_hub"
ONE_EPOCH = {"epochs": 1, "head_epochs": 0}


def run_peer(*command):
    """Its whole process's seconds, and the last word that it printed."""
    await_idle_machine()
    began = time.monotonic()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.monotonic() - began, ["", *done.stdout.split()][-1]


@contextmanager
def new_service(model, data):
    """With the model on its disk, and nothing cached."""
    with (
        tempfile.TemporaryDirectory() as name,
        service(Path(name), data_roots=f"{model},{data}") as (cluster, client),
    ):
        yield client, Settings(home=cluster.settings["home"])


def bare_rate(job, settings, model):
    artifacts = ArtifactStore(settings.artifact_location)
    examples = restore_snapshot(job.resolved.data_digest, settings, artifacts, lambda _: None)
    arguments = model, examples, job.resolved.model_dump_json()
    return float(run_peer(sys.executable, "-m", "benchmarks.bare_loop", *arguments)[1])


def head(model, data, _):
    peer, accuracy = run_peer(sys.executable, PEERS / "keras_frozen.py", model, data)
    imports, _ = run_peer(sys.executable, "-c", IMPORTS)
    with new_service(model, data) as (client, _):
        job, first = timed_job(client, model.as_uri(), data, fine_tune=False)
        _, again = timed_job(client, model.as_uri(), data, fine_tune=False, learning_rate=0.002)
    return {
        "Keras script, s": peer,
        "Keras script, accuracy": float(accuracy),
        "hubtune, s": first.best_weights,
        "hubtune, accuracy": job.result.metrics["accuracy"],
        "its export, s": first.succeeded - first.best_weights,
        "times as fast": peer / first.best_weights,
        "again with another rate, s": again.best_weights,
        "times as fast as the first": first.best_weights / again.best_weights,
        "its first batch, s": again.first_batch,
        "importing the libraries, s": imports,
        "first batch over importing": again.first_batch / imports,
    }


def short_job(model, data, _):
    peer, _ = run_peer(sys.executable, PEERS / "keras_hub_texts.py", model, data)
    with new_service(model, data) as (client, _):
        _, ours = timed_job(client, model.as_uri(), data, epochs=1)
    return {
        "KerasHub script, s": peer,
        "hubtune, s": ours.succeeded,
        "of which the export, s": ours.succeeded - ours.best_weights,
        "times as fast": peer / ours.succeeded,
    }


def text_rate(model, data, torch):
    keras = float(run_peer(sys.executable, PEERS / "keras_hub_texts.py", model, data, 4)[1])
    pytorch = float(run_peer(torch, PEERS / "torch_texts.py", model, data)[1])
    with new_service(model, data) as (client, settings):
        job, ours = timed_job(client, model.as_uri(), data, **ONE_EPOCH)
        bare = bare_rate(job, settings, model)
    rates = {"KerasHub": keras, "PyTorch": pytorch, "the bare loop": bare}
    return _beside(ours.tune_rate, rates)


def image_rate(model, data, torch):
    pytorch = float(run_peer(torch, PEERS / "torch_images.py", model, data)[1])
    with new_service(model, data) as (client, _):
        _, ours = timed_job(client, model.as_uri(), data, **ONE_EPOCH)
    return _beside(ours.tune_rate, {"PyTorch": pytorch})


def _beside(ours, rates):
    figures = {f"{name}, examples/s": rate for name, rate in ({"hubtune": ours} | rates).items()}
    return figures | {f"times {name}": ours / rate for name, rate in rates.items()}


CASES = {
    "head": (head, RESNET, lambda data, to: split_images(data, to, 0.8, 0.2)),
    "short-job": (short_job, MINILM, lambda data, to: split_rows(data, to, 960, 240)),
    "text-rate": (text_rate, MINILM, lambda data, to: split_rows(data, to, 3200, 32)),
    "image-rate": (image_rate, RESNET, lambda data, to: split_images(data, to, 0.32, 0.01)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--torch", default=sys.executable)
    asked = parser.parse_args()
    measure, handle, split = CASES[asked.case]
    with tempfile.TemporaryDirectory() as name:
        model, data = fetch_model(handle, Path(name)), split(asked.data, Path(name, "data"))
        runs = []
        for _ in range(asked.runs):
            runs.append(measure(model, data, asked.torch))
            print(runs[-1], file=sys.stderr, flush=True)
    for figure in runs[0]:
        print(f"{figure}: {statistics.median(run[figure] for run in runs):.3g}")


if __name__ == "__main__":
    main()
