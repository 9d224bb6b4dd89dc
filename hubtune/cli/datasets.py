"""Commands for the files that users have uploaded."""

from typing import Annotated

import typer

import hubtune
from hubtune.cli import output
from hubtune.cli.options import AsJson

app = typer.Typer(help="List or delete uploads.", no_args_is_help=True)


@app.command("list")
def list_uploads(
    owner: Annotated[str | None, typer.Option(help="Only this owner's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List uploads, by owner and name."""
    from rich.filesize import decimal

    with hubtune.Client() as client:
        found = client.datasets.list(owner=owner)
    output.print_list(
        found,
        ("OWNER", "SIZE", "URI"),
        lambda each: (each.owner, decimal(each.size), each.uri),
        as_json=as_json,
        if_none="There are none.",
    )


@app.command()
def delete(
    uri: Annotated[str, typer.Argument(help="The upload's upload:// URI.")], as_json: AsJson = False
) -> None:
    """Delete an upload. Jobs that have been validated do not need it."""
    with hubtune.Client() as client:
        client.datasets.delete(uri)
    output.print_result({"uri": uri, "deleted": True}, f"Deleted {uri}.", as_json=as_json)
