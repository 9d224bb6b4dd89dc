"""Commands that use a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from hubtune.cli.options import AsJson, JobId, open_job

app = typer.Typer()


@app.command()
def download(
    job_id: JobId,
    folder: Annotated[Path | None, typer.Argument(help="Default: ./JOB")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="The same as FOLDER.")] = None,
    artifact: Annotated[
        str | None, typer.Option(help="Fetch this one file, such as saved_model.tar.gz.")
    ] = None,
) -> None:
    """Download a job's SavedModel, and print where it is."""
    from hubtune.cli import output

    with open_job(job_id) as job:
        output.say(job.download(out or folder or job.id, artifact=artifact))


@app.command()
def predict(
    job_id: JobId,
    inputs: Annotated[list[str], typer.Argument(help="Texts, or image files.")],
    as_json: AsJson = False,
) -> None:
    """Try a job's model on texts or images."""
    from hubtune.cli import output

    with open_job(job_id) as job:
        predictions = job.predict(inputs)
    if as_json:
        output.print_json(predictions)
    else:
        output.print_table(
            (given, each["label"], f"{each['scores'][each['label']]:.4f}")
            for given, each in zip(inputs, predictions, strict=True)
        )
