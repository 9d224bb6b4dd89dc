"""The commands that start a job."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import hubtune
from hubtune.cli import completion, output
from hubtune.cli.jobs import follow
from hubtune.cli.options import AsJson, JobId, open_job

if TYPE_CHECKING:
    from hubtune.sdk.job import Job

app = typer.Typer()

SPEC_SUFFIXES = (".yaml", ".yml", ".json")

SpecFile = Annotated[
    str | None,
    typer.Option(
        "--file",
        "--spec",
        "-f",
        metavar="FILE",
        help="A spec in YAML or JSON, or - for standard input. The other options override it.",
    ),
]
Gpus = Annotated[int | None, typer.Option(help="Default 1. 0 runs on a CPU.")]
Name = Annotated[str | None, typer.Option(help="A name to find the job by.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Repeat it for more.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        autocompletion=completion.keys,
        help="Any field or hyperparameter: epochs=3, columns.label=intent. Repeat it for more.",
    ),
]
Watch = Annotated[bool, typer.Option("--watch", "--wait", "-w", help="Follow the job to its end.")]
IdempotencyKey = Annotated[
    str | None, typer.Option(metavar="KEY", help="The same key and spec give the first job again.")
]


@app.command()
def submit(
    model: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="A Hub handle, job://JOB, or a local path to upload."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Argument(metavar="DATASET", help="A URI, or a local path to upload.")
    ] = None,
    file: SpecFile = None,
    gpus: Gpus = None,
    name: Name = None,
    tags: Tags = None,
    assignments: Assignments = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check the model and data, and print the report.")
    ] = False,
    watch: Watch = False,
    idempotency_key: IdempotencyKey = None,
    as_json: AsJson = False,
) -> None:
    """Start a job, and print its id.

    Give MODEL and DATASET, or a spec file alone: hubtune submit job.yaml
    """
    from hubtune.spec_files import read_spec

    if model and not (dataset or file) and is_spec_file(model):
        model, file = None, model
    options = {"model": model, "dataset": dataset, "gpus": gpus, "name": name, "tags": tags}
    options["validate_only"] = check or None
    spec = overridden(read_spec(file) if file else {}, options, assignments)
    if file and {"job", "search"} & {*spec}:
        raise typer.BadParameter(f"{file} describes a sweep. Start it with `hubtune sweep`.")
    if missing := [field for field in ("model", "dataset") if spec.get(field) is None]:
        raise typer.BadParameter(
            f"{file} has no `{missing[0]}`." if file else "Give MODEL and DATASET, or a spec file."
        )
    with hubtune.Client() as client:
        job = client.jobs.create(**{"idempotency_key": idempotency_key, **spec})
        _announce(job, watch=watch or check, as_json=as_json)


@app.command()
def rerun(
    job_id: JobId,
    gpus: Annotated[int | None, typer.Option(help="Default: as before.")] = None,
    name: Name = None,
    tags: Tags = None,
    assignments: Assignments = None,
    watch: Watch = False,
    idempotency_key: IdempotencyKey = None,
    as_json: AsJson = False,
) -> None:
    """Start a job like an earlier one, with changes.

    Of a job that was only checked, it starts the training. Of a trial, it is in no sweep.
    """
    options = {"gpus": gpus, "name": name, "tags": tags, "idempotency_key": idempotency_key}
    changes = overridden({}, options, assignments)
    with open_job(job_id) as job:
        _announce(job.rerun(**changes), watch=watch, as_json=as_json)


def is_spec_file(argument: str) -> bool:
    return argument == "-" or argument.lower().endswith(SPEC_SUFFIXES)


def overridden(
    spec: dict[str, Any], options: dict[str, Any], assignments: list[str] | None
) -> dict[str, Any]:
    from hubtune.spec_files import assign

    spec |= {name: value for name, value in options.items() if value is not None}
    for assignment in assignments or []:
        try:
            assign(spec, assignment)
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--set") from error
    return spec


def _announce(job: "Job", *, watch: bool, as_json: bool) -> None:
    if watch:
        output.note(f"Submitted {job.id}")
        follow(job, as_json=as_json)
    elif as_json:
        output.print_json(job)
    else:
        output.say(job.id)
        output.note(f"Follow it with: hubtune watch {job.id}")
