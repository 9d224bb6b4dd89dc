"""Commands that hand out keys, and that show what their owners have used."""

from typing import Annotated, Literal

import typer

import hubtune
from hubtune.cli import output
from hubtune.cli.options import AsJson

app = typer.Typer(help="Make, list and revoke keys. For admins.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The owner of the jobs and uploads made with it.")],
    role: Annotated[
        Literal["admin", "member", "viewer"], typer.Option(help="What it may do.")
    ] = "member",
    max_gpus: Annotated[
        int | None, typer.Option(min=0, help="The most that its jobs hold at once.")
    ] = None,
    max_priority: Annotated[int, typer.Option(min=0, help="The highest that it may ask for.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it."""
    with hubtune.Client() as client:
        key = client.keys.create(name, role=role, max_gpus=max_gpus, max_priority=max_priority)
    output.print_result(key, key.secret, as_json=as_json)
    if not as_json:
        output.note(f"Give it to {key.name} as HUBTUNE_TOKEN. It is not shown again.")


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List keys, with their caps."""
    with hubtune.Client() as client:
        found = client.keys.list()
    output.print_list(
        found,
        ("ID", "NAME", "ROLE", "MAX GPUS", "MAX PRIORITY", "STATE"),
        lambda key: (
            *(key.id, key.name, key.role),
            *("any" if cap is None else cap for cap in (key.max_gpus, key.max_priority)),
            "revoked" if key.revoked_at else "active",
        ),
        as_json=as_json,
        if_none="There are none.",
    )


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="A key's id, or a name for all of its keys.")],
    as_json: AsJson = False,
) -> None:
    """End a key and its sign-ins. Its jobs carry on."""
    with hubtune.Client() as client:
        named = [each.id for each in client.keys.list() if each.name == key and not each.revoked_at]
        revoked = [client.keys.revoke(key_id) for key_id in named or [key]]
    if as_json:
        output.print_json(revoked)
    else:
        for each in revoked:
            output.say(f"Revoked the key {each.id} of {each.name}.")


def usage(as_json: AsJson = False) -> None:
    """Show GPU time by owner."""
    with hubtune.Client() as client:
        found = client.usage()
    output.print_list(
        found,
        ("OWNER", "GPU HOURS"),
        lambda each: (each.owner, f"{each.gpu_seconds / 3600:,.2f}"),
        as_json=as_json,
        if_none="Nobody has run a job yet.",
    )
