"""Where a job's time went, from its events."""

import time
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Timing:
    """Seconds are from `POST /jobs`."""

    first_batch: float
    best_weights: float
    succeeded: float
    tune_rate: float | None
    """Examples a second by the clock, in the first epoch of `tune`, without its first step."""


def timing_of(job):
    marks = [
        ((event.created_at - job.created_at).total_seconds(), event.data)
        for event in job.events()
        if event.type == "progress"
    ]
    last, rate = job.resolved.phases[-1], None
    if last.name == "tune":
        epoch_end = last.first_step + (last.last_step - last.first_step + 1) // last.epochs - 1
        steps = [
            (at, each["step"]) for at, each in marks if last.first_step <= each["step"] < epoch_end
        ]
        (began, first), (ended, final) = steps[0], steps[-1]
        rate = (final - first) * last.batch_size / (ended - began)
    return Timing(
        first_batch=next(at for at, each in marks if each["step"]),
        best_weights=next(at for at, each in marks if (each["detail"] or "").startswith("Export")),
        succeeded=(job.finished_at - job.created_at).total_seconds(),
        tune_rate=rate,
    )


def await_idle_machine():
    while psutil.cpu_percent(1) > 15:
        pass


def timed_job(client, model, dataset, gpus=1, **settings):
    await_idle_machine()
    job = client.jobs.create(model, dataset.as_uri(), gpus=gpus, hyperparameters=settings)
    while not job.refresh().state.ended:
        time.sleep(1)
    return job, timing_of(job.wait(progress=False))
