"""What several commands take, and the client that they share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

import hubtune
from hubtune.cli import completion

if TYPE_CHECKING:
    from hubtune.sdk.job import Job

JobId = Annotated[
    str,
    typer.Argument(
        metavar="JOB", help="The job's id, or the start of it.", autocompletion=completion.job_ids
    ),
]
States = Annotated[
    list[str] | None,
    typer.Option(
        "--state", metavar="STATE", autocompletion=completion.states, help="In any of these states."
    ),
]
Timeout = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="Then exit with 124.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


@contextmanager
def open_job(job_id: str) -> Iterator["Job"]:
    with hubtune.Client() as client:
        yield client.jobs.get(job_id)
