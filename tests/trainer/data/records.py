"""Prepares the data of a task that labels tokens, as a job with only a data set would."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from hubtune.orders import DataLimits, Inputs, ValidateOrder
from hubtune.reports import DataReport
from hubtune.spec import JobSpec
from hubtune.trainer.data.entities.prepare import Entities
from hubtune.trainer.data.examples import Split
from hubtune.trainer.data.glance import Glance
from hubtune.trainer.data.passages.prepare import Passages
from hubtune.trainer.data.road import prepare
from hubtune.trainer.data.table_questions.prepare import TableQuestions

KINDS = {"passages": Passages, "tables": TableQuestions, "entities": Entities}
_TEXTS = ("input", "input_context", "origin")


class Prepared(NamedTuple):
    folder: Path
    report: DataReport
    examples: list[dict]
    """Each has its fields and its `split`."""

    @property
    def problems(self):
        return {each.item: each.reason for each in self.report.problems}


def order_for(dataset, limits=None, **fields):
    folder = tempfile.mkdtemp(dir=dataset.parent)
    return ValidateOrder(
        spec=JobSpec(model="m", dataset="d", **fields),
        inputs=Inputs(model=dataset, dataset=dataset),
        examples_dir=folder,
        limits=limits or DataLimits(),
    )


def recognised(dataset, **fields):
    glance = Glance(order_for(dataset, **fields))
    return [name for name, kind in KINDS.items() if glance.fitting(kind)]


def prepared(name, dataset, **fields):
    order, examples = order_for(dataset, **fields), []
    report = prepare(kind := KINDS[name](order, lambda _: None)).report
    assert recognised(dataset, **fields) == [name]
    for split in map(Split, order.examples_dir.glob("*/")):
        for row in range(len(split)):
            own = {each: split.read(each, [row])[0].decode() for each in (*kind.fields, "origin")}
            parsed = {key: each if key in _TEXTS else json.loads(each) for key, each in own.items()}
            examples.append(parsed | {"split": split.name})
    return Prepared(order.examples_dir, report, examples)


def write_json(path, value):
    lines = map(json.dumps, value if path.suffix == ".jsonl" else [value])
    path.write_text("\n".join(lines))
    return path
