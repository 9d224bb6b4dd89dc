"""Accuracy with every setting left automatic, beside a balanced head alone, over seeds.

    python -m benchmarks.defaults MODEL DATASET [--seeds 0 1 2] [--shape few|skewed]
    python -m benchmarks.defaults MODEL arrows

DATASET is a folder of class folders, or one with train.csv and test.csv. `few` keeps 10 examples
of each class. `skewed` makes the largest class 50 times the smallest. Both score held-out examples.
`arrows` draws 200 that point left or right to train on, and 200 to test on.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from .samples import draw_arrows, reshaped
from .service import service

SHAPES = {
    "few": lambda place, largest: 10,
    "skewed": lambda place, largest: round(largest / 50**place),
}


KINDS = {"balanced head": {"fine_tune": False, "class_weight": "balanced"}, "defaults": {}}


def scores(client, model, dataset, **settings):
    job = client.jobs.create(model, dataset.as_uri(), hyperparameters=settings)
    result = job.wait(progress=False).result
    last = job.resolved.phases[-1]
    found = {
        "validation accuracy": result.metrics["accuracy"],
        "share with tuned weights": float(
            last.name == "tune" and result.best_step >= last.first_step
        ),
    }
    if test := result.test_metrics:
        found |= {"test accuracy": test["accuracy"], "test macro F1": test["macro_f1"]}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("dataset", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    asked = parser.parse_args()
    runs = {kind: [] for kind in asked.kinds}
    with tempfile.TemporaryDirectory() as name:
        data = asked.dataset
        if data.name == "arrows" and not data.exists():
            data = draw_arrows(Path(name, "arrows"), 100)
        if asked.shape:
            data = reshaped(data, Path(name, "reshaped"), SHAPES[asked.shape])
        with service(Path(name), data_roots=data) as (_, client):
            for seed in asked.seeds:
                for kind in runs:
                    runs[kind].append(scores(client, asked.model, data, seed=seed, **KINDS[kind]))
                    print(f"seed {seed}, {kind}: {runs[kind][-1]}", flush=True)
    for kind, each in runs.items():
        for figure in each[0]:
            print(f"{kind}, mean {figure}: {statistics.fmean(run[figure] for run in each):.4f}")


if __name__ == "__main__":
    main()
