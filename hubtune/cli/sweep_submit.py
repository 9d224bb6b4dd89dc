"""The command that starts a sweep."""

from typing import Annotated, Any

import typer

import hubtune
from hubtune.cli import completion, output
from hubtune.cli.options import AsJson
from hubtune.cli.submit import Assignments, SpecFile, Tags, is_spec_file, overridden
from hubtune.cli.sweeps import follow

app = typer.Typer()


@app.command()
def sweep(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="Leave it out if you search over models.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Argument(metavar="DATASET", help="A URI, or a local path to upload.")
    ] = None,
    searches: Annotated[
        list[str] | None,
        typer.Option(
            "--search",
            "-s",
            metavar="KEY=VALUES",
            autocompletion=completion.searchable,
            help="Choices or a range, for `model` or a hyperparameter: batch_size=16,32 or "
            "epochs=2..6 or learning_rate=1e-5..1e-3:log. Repeat it for more. "
            "Default: the task's own space.",
        ),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(help="Default: the whole grid, or 12 if there is none.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(autocompletion=completion.methods, help="grid, random or tpe. Default: auto."),
    ] = None,
    halving: Annotated[
        bool | None, typer.Option(help="Stop the trials that are behind. On by default.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Decides the settings that are drawn.")] = None,
    max_gpu_hours: Annotated[
        float | None, typer.Option(metavar="HOURS", help="Then finish only the leader.")
    ] = None,
    export: Annotated[
        str | None,
        typer.Option(
            autocompletion=completion.exported_trials, help="winner, the default, or finalists."
        ),
    ] = None,
    file: SpecFile = None,
    gpus: Annotated[
        int | None, typer.Option(help="For each trial. Default 1. 0 runs on a CPU.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="A name to find the sweep by.")] = None,
    tags: Tags = None,
    assignments: Assignments = None,
    watch: Annotated[
        bool, typer.Option("--watch", "--wait", "-w", help="Follow the sweep to its end.")
    ] = False,
    idempotency_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="The same key and spec give the first sweep again."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try several settings or models, and print the sweep's id.

    Give MODEL and DATASET, or a spec file alone: hubtune sweep sweep.yaml
    """
    from hubtune.spec_files import read_spec

    if model in ("list", "show", "watch", "cancel", "delete", "webhooks"):
        meant = "hubtune sweeps" if model == "list" else f"hubtune sweeps {model}"
        raise typer.BadParameter(f"This command starts a sweep. Did you mean `{meant}`?")
    if model and not (dataset or file) and is_spec_file(model) and not _has_models(searches):
        model, file = None, model
    spec = read_spec(file) if file else {}
    search = _search(spec.get("search"), searches or [])
    if "model" in search and not dataset:
        model, dataset = None, model
    options = {"model": model, "dataset": dataset, "gpus": gpus, "tags": tags, "name": name}
    options |= {"trials": trials, "method": method, "halving": halving, "seed": seed}
    own = {"search": search or None, "max_gpu_hours": max_gpu_hours, "export": export}
    spec = overridden(spec, options | own, assignments)
    if not (file or (spec.get("dataset") and (spec.get("model") or "model" in search))):
        raise typer.BadParameter("Give MODEL and DATASET, or a spec file.")
    with hubtune.Client() as client:
        started = client.sweeps.create(**{"idempotency_key": idempotency_key, **spec})
        if watch:
            output.note(f"Submitted {started.id}")
            follow(started, as_json=as_json)
        elif as_json:
            output.print_json(started)
        else:
            output.say(started.id)
            output.note(f"Follow it with: hubtune sweeps watch {started.id}")


def _has_models(searches: list[str] | None) -> bool:
    """Then a lone argument is the data set, even if it is a JSON file."""
    return any(each.partition("=")[0].strip() == "model" for each in searches or [])


def _search(of_file: Any, searches: list[str]) -> dict[str, Any]:
    from hubtune.sdk.search import full_name, full_search
    from hubtune.spec_files import searched_values

    typed: dict[str, Any] = {}
    for each in searches:
        name, _, text = each.partition("=")
        if not (name.strip() and text.strip()):
            message = f"{each!r} is not KEY=VALUES, such as batch_size=16,32."
            raise typer.BadParameter(message, param_hint="--search")
        if full_name(name) in typed:
            message = f"{name!r} is given twice. Put commas between its choices."
            raise typer.BadParameter(message, param_hint="--search")
        typed[full_name(name)] = text
    return {
        field: searched_values(field, values) if isinstance(values, str) else values
        for field, values in (full_search(of_file) | typed).items()
    }
