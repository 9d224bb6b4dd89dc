"""A job as a terminal shows it."""

from collections.abc import Iterator

from hubtune.cli.output import print_json, print_table, say
from hubtune.reports import DataReport, Stretch
from hubtune.sdk.job_facts import facts
from hubtune.views import JobView
from hubtune.wording import printable


def print_job(job: JobView, *, as_json: bool = False) -> None:
    if as_json:
        print_json(job)
        return
    print_table(facts(job))
    if job.spec.get("validate_only") and job.data and job.data.class_counts:
        print()
        print_table(_class_counts(job.data))
    if job.spec.get("validate_only") and job.data and job.data.example:
        say("\nAn example, as the model reads it. It learns to write what is in [[ ]].\n")
        say(_marked(job.data.example))


def _marked(example: list[Stretch]) -> str:
    text = "".join(f"[[{each.text}]]" if each.is_trained else each.text for each in example)
    # Behind a bar, no line of the user's can pass for one of the report's.
    return "\n".join(f"| {line}" for line in printable(text).split("\n"))


def _class_counts(data: DataReport) -> Iterator[list[str]]:
    splits = [split for split in ("train", "validation", "test") if split in data.class_counts]
    yield ["CLASS", *map(str.upper, splits)]
    for name in data.classes:
        counts = (data.class_counts[split].get(name, 0) for split in splits)
        # Quotes show the spaces that tell two labels apart.
        shown = name if name == name.strip() else repr(name)
        yield [shown, *(f"{count:,}" if count else "not scored" for count in counts)]
