"""The command that tells whether one job is really better than others."""

from typing import Annotated

import typer

import hubtune
from hubtune.cli import completion, output
from hubtune.cli.options import AsJson

app = typer.Typer()


@app.command()
def compare(
    job_ids: Annotated[
        list[str],
        typer.Argument(
            metavar="JOB JOB...", help="Two or more jobs.", autocompletion=completion.job_ids
        ),
    ],
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the jobs' best_metric.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Tell which job is best, and whether its lead is more than noise."""
    if len(job_ids) < 2:
        raise typer.BadParameter("Give at least two jobs.", param_hint="JOB")
    with hubtune.Client() as client:
        found = client.compare(job_ids, metric)
    if as_json:
        output.print_json(found)
        return
    output.say(f"{found.best_job_id} has the best {found.metric} on the validation data.\n")
    rows = [("OVER", "LEAD", "95% INTERVAL", "P", "VERDICT")]
    for lead in found.leads:
        interval = "{:+.4f} to {:+.4f}".format(*lead.interval) if lead.interval else "-"
        p_value = "-" if lead.p_value is None else f"{lead.p_value:.2g}"
        rows.append((lead.over_job_id, f"{lead.difference:+.4f}", interval, p_value, lead.summary))
    output.print_table(rows)
