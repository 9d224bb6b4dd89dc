"""Commands that list workers, and that take one out of service and back."""

from typing import Annotated

import typer

import hubtune
from hubtune.cli import completion, output
from hubtune.cli.options import AsJson

app = typer.Typer()

Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="The worker's name.", autocompletion=completion.worker_names
    ),
]


@app.callback(invoke_without_command=True)
def workers(context: typer.Context, as_json: AsJson = False) -> None:
    """List workers and devices, or drain or enable one."""
    if context.invoked_subcommand:
        return
    with hubtune.Client() as client:
        found = client.workers.list()
    if as_json:
        output.print_json(found)
    elif not found:
        output.note("No workers yet. Start one with `hubtune worker`.")
    else:
        rows = [("WORKER", "STATE", "DEVICE", "MODEL", "USE")]
        for worker in found:
            state = worker.state + ", drained" * (worker.drained and worker.state == "offline")
            devices = [
                (d.name, d.model or "", d.batch_id or d.job_id or d.state) for d in worker.devices
            ]
            devices += [("none", "", job) for job in worker.cpu_job_ids]
            rows += [(worker.name, state, *row) for row in devices or [("none", "", "")]]
        output.print_table(rows)


@app.command()
def drain(name: Name, as_json: AsJson = False) -> None:
    """Let a worker finish the jobs that it has, and give it no more."""
    with hubtune.Client() as client:
        worker = client.workers.drain(name)
    if as_json:
        output.print_json(worker)
        return
    on_devices = [device.job_id for device in worker.devices if device.job_id]
    jobs = dict.fromkeys([*on_devices, *worker.cpu_job_ids])
    use = f"Still at work on: {', '.join(jobs)}." if jobs else "It holds no job."
    output.say(f"{worker.name}: {worker.state}. {use}")


@app.command()
def enable(name: Name, as_json: AsJson = False) -> None:
    """Give a worker jobs again, also on devices that were set aside."""
    with hubtune.Client() as client:
        worker = client.workers.enable(name)
    output.print_result(worker, f"{worker.name}: {worker.state}", as_json=as_json)
