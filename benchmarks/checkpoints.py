"""Tunes every weight of each checkpoint for one short epoch, through the service, and predicts.

    python -m benchmarks.checkpoints FLOWERS BANKING77 [--models HANDLE ...]

It shows that each learns and that its export passes the reload check, not how good it can get.
"""

import argparse
import csv
import tempfile
from pathlib import Path

from .parity import MODELS
from .samples import sample_images
from .service import service

WRITERS = ("t5", "bart", "gpt2", "SmolLM")
SEES = ("resnet", "vit", "dinov2")
INTENTS = ("card_arrival", "change_pin", "exchange_rate", "top_up_failed")


def write_intents(source, path, header):
    with source.open(newline="") as file:
        rows = list(csv.reader(file))
    chosen = [row for name in INTENTS for row in [x for x in rows if x[1] == name][:40]]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *((t, name.replace("_", " ")) for t, name in chosen)])
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path)
    parser.add_argument("banking", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS[:-1])
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, service(folder := Path(name)) as (_, client):
        photos = sample_images(asked.flowers, folder / "photos", 15)
        labels = write_intents(asked.banking / "train.csv", folder / "a.csv", ["text", "label"])
        targets = write_intents(asked.banking / "train.csv", folder / "b.csv", ["source", "target"])
        for model in asked.models:
            settings, data, instance = {"epochs": 1, "batch_size": 8}, targets, "Where's my card?"
            if not any(each in model for each in WRITERS):
                settings, data = settings | {"head_epochs": 0}, labels
            if any(each in model for each in SEES):
                data, instance = photos, next(photos.glob("roses/*"))
            job = client.jobs.create(model, data, hyperparameters=settings).wait(progress=False)
            [answer] = job.predict([instance])
            figures = {metric: round(value, 3) for metric, value in job.result.metrics.items()}
            print(model, figures, answer.get("label", answer.get("text")), flush=True)


if __name__ == "__main__":
    main()
