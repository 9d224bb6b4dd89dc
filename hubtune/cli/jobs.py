"""Commands that look at jobs, and that stop and start them."""

from typing import TYPE_CHECKING, Annotated

import typer

import hubtune
from hubtune.cli.options import AsJson, JobId, open_job

if TYPE_CHECKING:
    from hubtune.sdk.job import Job

app = typer.Typer()


@app.command()
def jobs(
    state: Annotated[str | None, typer.Option(help="Only jobs in this state.")] = None,
    tag: Annotated[str | None, typer.Option(help="Only jobs with this tag.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's jobs.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most jobs to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    from hubtune.cli import output

    with hubtune.Client() as client:
        found = list(client.jobs.list(state=state, tag=tag, owner=owner, limit=limit))
    if as_json:
        output.print_json(found)
    elif not found:
        output.note("No jobs found. Start one with `hubtune submit MODEL DATASET`.")
    else:
        rows = [
            (
                job.id,
                job.state,
                f"{job.created_at.astimezone():%Y-%m-%d %H:%M}",
                job.spec.get("name") or job.spec["model"],
                output.headline(job),
            )
            for job in found
        ]
        output.print_table([("ID", "STATE", "CREATED", "NAME", "STATUS"), *rows])


@app.command()
def show(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job's settings, data and result."""
    from hubtune.cli import output

    with open_job(job_id) as job:
        output.print_job(job, as_json=as_json)


@app.command()
def watch(job_id: JobId, as_json: AsJson = False) -> None:
    """Follow a job to its end. Exits with 1 unless it succeeds."""
    with open_job(job_id) as job:
        follow(job, as_json=as_json)


def follow(job: "Job", *, as_json: bool) -> None:
    from hubtune.cli import output

    try:
        job.wait()
    except KeyboardInterrupt:
        output.note(f"The job carries on. To stop it: hubtune cancel {job.id}")
        raise typer.Exit(130) from None
    except hubtune.JobFailed:
        if as_json:
            output.print_json(job)
        raise
    output.print_job(job, as_json=as_json)


@app.command()
def logs(
    job_id: JobId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
) -> None:
    """Print a job's log."""
    from hubtune.cli import output

    with open_job(job_id) as job:
        for line in job.logs(follow=follow):
            output.say(f"{line.created_at.astimezone():%H:%M:%S} {line.message}")


@app.command()
def cancel(job_id: JobId, as_json: AsJson = False) -> None:
    """End a job and free its devices."""
    with open_job(job_id) as job:
        _report_action(job.cancel(), "cancelled", as_json)


@app.command()
def pause(job_id: JobId, as_json: AsJson = False) -> None:
    """Checkpoint a job and free its devices."""
    with open_job(job_id) as job:
        _report_action(job.pause(), "paused", as_json)


@app.command()
def resume(
    job_id: JobId,
    gpus: Annotated[int | None, typer.Option(help="Carry on with this many GPUs.")] = None,
    as_json: AsJson = False,
) -> None:
    """Carry on with a paused or failed job."""
    with open_job(job_id) as job:
        _report_action(job.resume(gpus), job.state, as_json)


def _report_action(job: "Job", goal: str, as_json: bool) -> None:
    from hubtune.cli import output

    if as_json:
        output.print_json(job)
    elif job.state == goal or job.state.ended:
        output.say(f"{job.id}: {job.state}")
    else:
        output.say(f"{job.id}: {job.state}, and {goal} as soon as its trainer stops")
