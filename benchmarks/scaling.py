"""Tuning speed on 1, 2, 4 and 8 of your own GPUs, through your own service.

    python -m benchmarks.scaling MODEL DATASET [--batch-size 256] [--gpus 1 2 4 8] [--runs 3]

HUBTUNE_URL and HUBTUNE_TOKEN name the service. Every job takes the same steps on the same batches.
Give it data for at least 20 seconds an epoch on the most GPUs.
"""

import argparse
import statistics

import hubtune

from .timing import timing_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("dataset")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--gpus", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--runs", type=int, default=3)
    asked = parser.parse_args()
    settings = {"epochs": 1, "head_epochs": 1, "batch_size": asked.batch_size, "fine_tune": True}
    table = ["| Devices | Examples/s | Speed-up | Accuracy |", "|---|---|---|---|"]
    with hubtune.Client() as client:
        offered, first = sum(len(worker.devices) for worker in client.workers.list()), None
        for count in (each for each in asked.gpus if each <= offered):
            jobs = [
                client.jobs.create(
                    asked.model, asked.dataset, gpus=count, hyperparameters=settings
                ).wait()
                for _ in range(asked.runs)
            ]
            rate = statistics.median(timing_of(job).tune_rate for job in jobs)
            first, kind = first or rate, jobs[0].resolved.topology.device_kind
            accuracy = jobs[0].result.metrics["accuracy"]
            table.append(f"| {count} {kind} | {rate:.1f} | {rate / first:.2f} | {accuracy:.4f} |")
    print(*table, sep="\n")


if __name__ == "__main__":
    main()
