"""Accuracy with every setting left automatic, over seeds.

python -m benchmarks.defaults MODEL DATASET [--seeds 0 1 2]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from .service import service


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("dataset", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    asked, runs = parser.parse_args(), []
    with (
        tempfile.TemporaryDirectory() as name,
        service(Path(name), data_roots=asked.dataset) as (_, client),
    ):
        for seed in asked.seeds:
            settings = {"seed": seed}
            job = client.jobs.create(asked.model, asked.dataset.as_uri(), hyperparameters=settings)
            result = job.wait(progress=False).result
            [curve] = [s for s in job.metrics() if (s.split, s.name) == ("validation", "accuracy")]
            head = curve.values[: job.resolved.head_epochs]
            runs.append({"head alone": max(head), "validation": result.metrics["accuracy"]})
            if result.test_metrics:
                runs[-1]["test"] = result.test_metrics["accuracy"]
            print(f"seed {seed}: {runs[-1]}; while tuning {curve.values[len(head) :]}", flush=True)
    for figure in runs[0]:
        print(f"{figure}: mean {statistics.fmean(run[figure] for run in runs):.4f}")


if __name__ == "__main__":
    main()
