"""The command that starts a job."""

import json
from typing import Annotated, Any

import typer

import hubtune
from hubtune.cli.jobs import follow
from hubtune.cli.options import AsJson

app = typer.Typer()

_TEXT_FIELDS = ("name", "encoding", "model", "dataset", "preprocessor")


@app.command()
def submit(
    model: Annotated[str, typer.Argument(help="A Hub handle, or a local path to upload.")],
    dataset: Annotated[str, typer.Argument(help="A URI, or a local path to upload.")],
    gpus: Annotated[int | None, typer.Option(help="Default 1. 0 runs on a CPU.")] = None,
    name: Annotated[str | None, typer.Option(help="A name to find the job by.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Repeat it for more.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Any field or hyperparameter: epochs=3, columns.label=intent. Repeat it for more.",
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check the model and data, and print the report.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", "--wait", "-w", help="Follow the job to its end.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Start a job, and print its id."""
    from hubtune.cli import output

    spec: dict[str, Any] = {"model": model, "dataset": dataset, "gpus": gpus}
    spec |= {"name": name, "tags": tags, "validate_only": check or None}
    for assignment in assignments or []:
        assign(spec, assignment)
    with hubtune.Client() as client:
        job = client.jobs.create(**spec)
        if check or watch:
            output.note(f"Submitted {job.id}")
            follow(job, as_json=as_json)
        elif as_json:
            output.print_json(job)
        else:
            output.say(job.id)
            output.note(f"Follow it with: hubtune watch {job.id}")


def assign(spec: dict[str, Any], assignment: str) -> None:
    """Apply `KEY=VALUE`. Dots nest, a hyperparameter needs no prefix, and VALUE is JSON or text."""
    from difflib import get_close_matches

    from hubtune.spec import Hyperparameters, JobSpec

    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise typer.BadParameter(f"{assignment!r} is not KEY=VALUE.", param_hint="--set")
    path = key.split(".")
    path[0] = path[0].replace("-", "_")
    # A misspelt name goes where its nearest one lives, for the server to suggest that one.
    names = [*JobSpec.model_fields, *Hyperparameters.model_fields]
    nearest = get_close_matches(path[0], names, n=1)
    if nearest and nearest[0] in Hyperparameters.model_fields:
        path.insert(0, "hyperparameters")
    if len(path) > 3:  # Further dots belong to a class name.
        path[2:] = [".".join(path[2:])]
    target = spec
    for part in path[:-1]:
        if not isinstance(target.get(part), dict):
            target[part] = {}
        target = target[part]
    target[path[-1]] = text if key in _TEXT_FIELDS else _value(text)


def _value(text: str) -> Any:
    def keep_as_text(constant: str) -> str:  # NaN and Infinity, which JSON does not have.
        return constant

    if text in ("True", "False"):
        return text == "True"
    try:
        return json.loads(f"0{text}" if text.startswith(".") else text, parse_constant=keep_as_text)
    except ValueError:
        return text
