"""Accuracy with every setting left automatic, beside the head alone, over seeds.

    python -m benchmarks.defaults MODEL DATASET [--seeds 0 1 2] [--shape few|skewed]

DATASET is a folder of class folders, or one with train.csv and test.csv. `few` keeps 10 examples
of each class. `skewed` makes the largest class 50 times the smallest. Both score held-out examples.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from .samples import reshaped
from .service import service

SHAPES = {
    "few": lambda place, largest: 10,
    "skewed": lambda place, largest: round(largest / 50**place),
}


def scores(client, model, dataset, **settings):
    job = client.jobs.create(model, dataset.as_uri(), hyperparameters=settings)
    result = job.wait(progress=False).result
    found = {"validation accuracy": result.metrics["accuracy"]}
    if test := result.test_metrics:
        found |= {"test accuracy": test["accuracy"], "test macro F1": test["macro_f1"]}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("dataset", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--shape", choices=SHAPES)
    asked, runs = parser.parse_args(), {"head alone": [], "defaults": []}
    with tempfile.TemporaryDirectory() as name:
        data = asked.dataset
        if asked.shape:
            data = reshaped(data, Path(name, "reshaped"), SHAPES[asked.shape])
        with service(Path(name), data_roots=data) as (_, client):
            for seed in asked.seeds:
                for kind, tunes in (("head alone", False), ("defaults", "auto")):
                    runs[kind].append(scores(client, asked.model, data, seed=seed, fine_tune=tunes))
                    print(f"seed {seed}, {kind}: {runs[kind][-1]}", flush=True)
    for kind, each in runs.items():
        for figure in each[0]:
            print(f"{kind}, mean {figure}: {statistics.fmean(run[figure] for run in each):.4f}")


if __name__ == "__main__":
    main()
