"""The `hubtune` command. Commands import what they need as they run, so `--help` stays quick."""

import sys

import typer

from hubtune.cli import jobs, models, servers, submit, workers

app = typer.Typer(
    help="Fine-tune Hub models on your own GPUs. Try `hubtune demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (servers, submit, jobs, models):
    app.add_typer(commands.app)
app.add_typer(workers.app, name="workers")


def main() -> None:
    try:
        app(prog_name="hubtune")
    except Exception as error:
        from hubtune.cli.output import explain

        if not explain(error):
            raise
        sys.exit(1)
