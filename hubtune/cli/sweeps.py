"""Commands that look at sweeps, stop them and remove them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

import hubtune
from hubtune.cli import completion, output
from hubtune.cli.jobs import wait_for
from hubtune.cli.options import AsJson, States, Timeout
from hubtune.cli.webhooks import Retry, print_deliveries

if TYPE_CHECKING:
    from hubtune.sdk.sweep import Sweep

app = typer.Typer()

SweepId = Annotated[
    str,
    typer.Argument(
        metavar="SWEEP",
        help="The sweep's id, or the start of it.",
        autocompletion=completion.sweep_ids,
    ),
]


@contextmanager
def open_sweep(sweep_id: str) -> Iterator["Sweep"]:
    with hubtune.Client() as client:
        yield client.sweeps.get(sweep_id)


@app.callback(invoke_without_command=True)
def sweeps(
    context: typer.Context,
    states: States = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's sweeps.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most sweeps to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List sweeps, newest first, or show, follow or stop one."""
    if context.invoked_subcommand:
        return
    from hubtune.sdk.sweep_facts import headline

    with hubtune.Client() as client:
        found = [*client.sweeps.list(state=states, owner=owner, limit=limit + 1)]
    output.print_list(
        found[:limit],
        ("ID", "STATE", "CREATED", "NAME", "STATUS"),
        lambda sweep: (
            sweep.id,
            sweep.state,
            f"{sweep.created_at.astimezone():%Y-%m-%d %H:%M}",
            sweep.spec.get("name") or sweep.spec["job"]["model"],
            headline(sweep),
        ),
        as_json=as_json,
        if_none="No sweeps found. Start one with `hubtune sweep MODEL DATASET`.",
    )
    if len(found) > limit:
        output.note("There are more: raise --limit to see them.")


@app.command()
def show(sweep_id: SweepId, as_json: AsJson = False) -> None:
    """Show a sweep's trials, its winner, and whether the lead is more than noise."""
    with open_sweep(sweep_id) as sweep:
        _print(sweep, as_json=as_json)


@app.command()
def watch(sweep_id: SweepId, timeout: Timeout = None, as_json: AsJson = False) -> None:
    """Follow a sweep to its end.

    The exit code is 0 only if it succeeds. Ctrl-C leaves it running.
    """
    with open_sweep(sweep_id) as sweep:
        follow(sweep, timeout, as_json=as_json)


@app.command()
def cancel(sweep_id: SweepId, as_json: AsJson = False) -> None:
    """End a sweep and its trials."""
    with open_sweep(sweep_id) as sweep:
        sweep.cancel()
    output.print_result(sweep, f"{sweep.id}: {sweep.state}", as_json=as_json)


@app.command()
def delete(sweep_id: SweepId, as_json: AsJson = False) -> None:
    """Remove a sweep that has ended, with its trials and the winner's model."""
    with open_sweep(sweep_id) as sweep:
        sweep.delete()
    output.print_result({"id": sweep.id, "deleted": True}, f"{sweep.id}: deleted", as_json=as_json)


@app.command()
def webhooks(sweep_id: SweepId, retry: Retry = False, as_json: AsJson = False) -> None:
    """List a sweep's webhooks, and what became of each."""
    with open_sweep(sweep_id) as sweep:
        print_deliveries(sweep, retry=retry, as_json=as_json)


def follow(sweep: "Sweep", timeout: float | None = None, *, as_json: bool) -> None:
    wait_for(sweep, timeout, as_json=as_json)
    _print(sweep, as_json=as_json)
    if not as_json:
        output.note(f"\nTry the winner with:  hubtune predict {sweep.best_job_id} INPUT")
        output.note(f"Get it with:          hubtune download {sweep.best_job_id} ./model")
        output.note("Train a trial again:  hubtune rerun JOB")


def _print(sweep: "Sweep", *, as_json: bool) -> None:
    from hubtune.sdk.sweep_facts import facts, trial_table

    if as_json:
        output.print_json(sweep)
        return
    output.print_table(facts(sweep))
    header, rows = trial_table(sweep)
    if rows:
        print()
        output.print_table([[name.upper() for name in header], *rows])
