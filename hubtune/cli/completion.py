"""What a shell offers at Tab. None of it is users' text, which a shell might act on."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, get_args

import typer

import hubtune

if TYPE_CHECKING:
    from hubtune.sdk.client import Client

TIMEOUT_SECONDS = 2


def job_ids(incomplete: str) -> list[str]:
    return _from_server(lambda client: client.jobs.ids(incomplete, limit=30))


def sweep_ids(incomplete: str) -> list[str]:
    return _from_server(lambda client: client.sweeps.ids(incomplete, limit=30))


def artifact_names(context: typer.Context) -> list[str]:
    # With an option still open, the arguments have not been parsed.
    job_id = context.params.get("job_id") or next(iter(context.args), "")
    return _from_server(lambda client: [each.name for each in client.jobs.get(job_id).artifacts()])


def worker_names() -> list[str]:
    return _from_server(lambda client: [worker.name for worker in client.workers.list()])


def states() -> list[str]:
    from hubtune.views import JobState

    return [state.value for state in JobState]


def keys() -> list[str]:
    from hubtune.spec import Columns, Hyperparameters, JobSpec

    columns = [f"columns.{name}" for name in Columns.model_fields]
    fields = [name for name in JobSpec.model_fields if name not in ("columns", "hyperparameters")]
    return [f"{name}=" for name in (*Hyperparameters.model_fields, *fields, *columns)]


def searchable() -> list[str]:
    from hubtune.spec import Hyperparameters

    return [
        f"{name}=" for name in ("model", *Hyperparameters.model_fields) if name != "best_metric"
    ]


def methods() -> list[str]:
    from hubtune.sweeps import Method

    return [*get_args(Method)]


def exported_trials() -> list[str]:
    from hubtune.sweeps import SweepSpec

    return [*get_args(SweepSpec.model_fields["export"].annotation)]


def _from_server(ask: Callable[["Client"], Iterable[str]]) -> list[str]:
    try:
        with hubtune.Client(timeout=TIMEOUT_SECONDS, max_retries=0) as client:
            return [word for word in ask(client) if re.fullmatch(r"[\w.-]+", word)]
    except (hubtune.HubtuneError, OSError, ValueError):  # Tab must not print an error.
        return []
