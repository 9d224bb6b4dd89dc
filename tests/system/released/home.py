"""Writes `home-0002.tar.xz`: the home folder of a service that was killed with real jobs in it.

It ran at commit 6924e60, on checkpoints from `tests.support.hub_builders`, with their vocabulary
files beside tokenizer.json. Later versions are tested on that folder, so never write it again.

    python home.py MODELS_FOLDER OUT_FILE
"""

import json
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import hubtune
from hubtune.settings import Settings
from tests.support.cluster import TOKEN, Cluster
from tests.support.tiny_data import TinyData

TEXTS = ["rain and snow today", "the soup was good", "a very good goal", "Café storm"]
LONG = {"epochs": 60, "head_epochs": 2, "batch_size": 9, "patience": 0, "ema_decay": 0.9}
LONG |= {"learning_rate": 3e-3, "checkpoint_every_steps": 20}


def write_home(models, folder):
    data = TinyData(folder)
    # Today these have other tokens, so the stored validation figures no longer hold.
    (accented := folder / "accented.csv").write_text(data.texts.read_text().replace("rain", "ráin"))
    command = Settings.model_construct().trainer_command
    with closing(Cluster(folder, trainer_command=command, lease_seconds=10)) as cluster:
        cluster.start(cpu_devices=1, name="old")
        client = hubtune.Client(cluster.url, TOKEN)

        def submit(name, model, dataset, **changes):
            settings = LONG | changes
            return client.jobs.create(models / model, dataset, name=name, hyperparameters=settings)

        def until_it_tunes(job):
            listed = f"/jobs/{job.id}/checkpoints"
            cluster.wait_for(
                lambda: any(c["phase"] == "tune" for c in cluster.get(listed)["data"]), 300
            )

        done = submit("done", "roberta", data.texts, epochs=8, head_epochs=0).wait(progress=False)
        predictions = cluster.post(f"/jobs/{done.id}/predict", instances=TEXTS)["predictions"]
        (folder / "home/predictions.json").write_text(json.dumps([TEXTS, predictions]))
        for name, model, dataset in (("paused", "bert", accented), ("images", "vit", data.images)):
            until_it_tunes(job := submit(name, model, dataset))
            job.pause()
            cluster.reach(job.id, "paused")
        until_it_tunes(submit("running", "distilbert", accented))
        for process in psutil.Process().children(recursive=True):
            process.kill()


if __name__ == "__main__":
    with TemporaryDirectory() as name, tarfile.open(sys.argv[2], "w:xz") as archive:
        write_home(Path(sys.argv[1]), Path(name))
        for entry in sorted(Path(name, "home").iterdir()):
            if entry.name.startswith(("artifacts", "hubtune.", "predictions.json")):
                archive.add(entry, entry.name)
