"""Commands for the webhooks of jobs."""

from typing import Annotated

import typer

import hubtune
from hubtune.cli import output
from hubtune.cli.options import AsJson, JobId, open_job

app = typer.Typer(help="See a job's webhooks, or the secret that signs them.", no_args_is_help=True)


@app.command("list")
def deliveries(
    job_id: JobId,
    retry: Annotated[
        bool, typer.Option("--retry", help="First queue again all that has not arrived.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List a job's webhooks, and what became of each."""
    with open_job(job_id) as job:
        if retry:
            job.retry_webhooks()
        found = job.webhooks()
    output.print_list(
        found,
        ("EVENT", "TYPE", "STATE", "TRIES", "OUTCOME"),
        lambda each: (each.id, each.type, each.state, each.tries, each.error or each.status or ""),
        as_json=as_json,
        if_none="It has none. A job gets them with --set webhook_url=URL.",
    )


@app.command()
def secret(
    rotate: Annotated[bool, typer.Option("--rotate", help="Make a new one first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the secret that signs your jobs' webhooks."""
    with hubtune.Client() as client:
        value = client.webhooks.rotate_secret() if rotate else client.webhooks.secret()
    output.print_result({"secret": value}, value, as_json=as_json)
