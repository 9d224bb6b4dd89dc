import io
from dataclasses import dataclass
from itertools import compress, count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hubtune.errors import Refusal
from hubtune.orders import DataLimits, Inputs, ValidateOrder
from hubtune.reports import DataReport
from hubtune.spec import JobSpec
from hubtune.trainer.data.examples import Split, read_classes
from hubtune.trainer.data.labelled.prepare import prepare_labelled
from hubtune.trainer.data.labelled.truths import labels_of, values_of


@dataclass
class Prepared:
    folder: Path
    columns: dict
    report: DataReport
    progress: list
    splits: dict
    """Each split's (input, label) pairs, in order."""

    @property
    def examples(self):
        return sorted(example for split in self.splits.values() for example in split)

    @property
    def warnings(self):
        return "\n".join(self.report.warnings)

    @property
    def problems(self):
        return {problem.item: problem.reason for problem in self.report.problems}


def answers(split, classes):
    """Each example's class, tuple of labels or number."""
    if not split.has("truth"):
        return [classes[at] for at in split.labels]
    if not classes:
        return values_of(split).tolist()
    return [tuple(compress(classes, row)) for row in labels_of(split, len(classes)).toarray()]


@pytest.fixture(scope="session")
def prepare(tmp_path_factory):
    """Prepares a data set, and checks that the report's counts are those of the files."""
    root, numbers = tmp_path_factory.mktemp("prepared"), count()

    def run(dataset, kind="text", limits=None, **fields):
        paths = {name: value for name, value in fields.items() if isinstance(value, Path)}
        order = ValidateOrder(
            spec=JobSpec(model="m", dataset="d", **fields | dict.fromkeys(paths, "uri")),
            inputs=Inputs(model=root, dataset=dataset, **paths),
            examples_dir=root / str(next(numbers)),
            limits=limits or DataLimits(),
        )
        progress = []
        data = prepare_labelled(order, kind, progress.append)
        classes = read_classes(order.examples_dir)
        splits = {}
        for folder in order.examples_dir.glob("*/"):
            split = Split(folder)
            inputs = split.read("input", range(len(split)))
            inputs = [one.decode() for one in inputs] if kind == "text" else inputs
            splits[split.name] = list(zip(inputs, answers(split, classes), strict=True))
        assert classes == data.report.classes
        assert splits.keys() == data.report.class_counts.keys() or data.report.values
        for name in ("train", "validation", "test"):
            assert getattr(data.report, name) == len(splits.get(name, []))
        return Prepared(order.examples_dir, data.columns, data.report, progress, splits)

    return run


@pytest.fixture(scope="session")
def refusal(prepare):
    def run(*arguments, **fields):
        with pytest.raises(Refusal) as raised:
            prepare(*arguments, **fields)
        assert raised.value.param
        assert raised.value.hint
        return raised.value

    return run


@pytest.fixture
def write(tmp_path):
    def run(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return run


@pytest.fixture(scope="session")
def photo():
    """A small image file that differs for each seed."""

    def make(seed, form="JPEG"):
        pixels = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)
        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, form)
        return encoded.getvalue()

    return make
