"""Each model format is tuned and exported, and docs/models.md tells the truth about them."""

import csv
import functools
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from hubtune.events import Validated

IN_FORK = "tests.trainer.formats_in_fork"
MODELS = {
    "TF2 image model": "keras2_image_model",
    "TF2 text embedding": "text_saved_model",
    "TF2 BERT-style encoder": "keras2_bert_encoder",
    "TF1 image module": "tf1_image_module",
    "TF1 text embedding": "tf1_embedding",
    "TF1 module with a loop": "tf1_elmo",
    "KerasHub image backbone": "image_preset",
    "KerasHub text encoder": "text_preset",
    "Hugging Face text encoder": "hub_bert",
    "Hugging Face image model": "hub_resnet",
    "Model that fails under a strategy": "unreplicable_model",
}
PREPROCESSORS = {
    "bert_encoder": "bert_preprocessor",
    "keras2_bert_encoder": "keras2_bert_preprocessor",
    "keras2_early_bert_encoder": "bert_preprocessor",
}
QUICK = {("tf1_elmo", "mirrored"), ("tf1_embedding", "parameter_server")}
# Without decay, only gradients can move the weights.
SETTINGS = {"head_epochs": 1, "epochs": 2, "batch_size": 12, "weight_decay": 0, "patience": 0}


def documented_cells():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = re.search(r"^\| Format \|.*?\n\n", page, re.M | re.S)[0].strip()
    header, _, *rows = (
        [c.strip(" `") for c in line.split("|")[1:-1]] for line in table.splitlines()
    )
    assert [row[0] for row in rows] == list(MODELS)
    for name, *cells in rows:
        for strategy, cell in zip(header[1:], cells, strict=True):
            marks = () if (MODELS[name], strategy) in QUICK else pytest.mark.full
            yield pytest.param(
                MODELS[name], strategy, cell, marks=marks, id=f"{MODELS[name]}-{strategy}"
            )


def write_pairs(texts, path):
    """The first text says nothing, so only a model that reads the second can learn."""
    rows = list(csv.DictReader(texts.read_text().splitlines()))
    lines = [
        f"the {'very ' * (i % 3)}good,{row['text']},{row['label']}\n" for i, row in enumerate(rows)
    ]
    path.write_text("".join(["sentence1,sentence2,label\n", *lines]))
    return path


class Job:
    """A validated job on its own copy of a model."""

    def __init__(self, name, folder, trainers, forks, tiny_models, tiny_data):
        self._trainers, self._forks, self._sources = trainers, forks, folder / "sources"
        model = shutil.copytree(getattr(tiny_models, name), self._sources / "model")
        preprocessor = None
        if name in PREPROCESSORS:
            built = getattr(tiny_models, PREPROCESSORS[name])
            preprocessor = shutil.copytree(built, self._sources / "preprocessor")
            data = write_pairs(tiny_data.texts, folder / "pairs.csv")
            self._instances = [["the good", "rain and snow"], ["the good", "bread soup"]]
        elif re.search("text|embedding|elmo", name):
            data, self._instances = tiny_data.texts, ["rain and snow", "bread soup"]
        else:
            data = tiny_data.images
            self._instances = [data / "red/0.png", data / "blue/0.png"]
        self.validated = trainers.validate(
            model, data, preprocessor=preprocessor, learning_rate=0.01, **SETTINGS
        )
        self.warnings = " ".join(self.validated.last(Validated).data.warnings)
        self.pretrained = forks.call(f"{IN_FORK}:pretrained_weights", model, preprocessor)

    def train(self, strategy):
        if strategy == "mirrored":
            return self._trainers.train(self.validated, devices=2)
        command = [*self._forks.command, f"{IN_FORK}:trainer_that_logs_its_largest_tensors"]
        return self._trainers.train(
            self.validated, members=2, strategy=strategy, export=False, command=command
        )

    def check_tuned(self, run):
        assert run.resolved.topology.devices == 2
        after = run.arrays()
        moved = [n for n, old in self.pretrained.items() if np.abs(after[n] - old).max() > 1e-4]
        assert len(moved) >= 0.8 * len(self.pretrained) > 0

    def check_export(self, run):
        """It stands alone, and scores as the weights that were validated did."""
        best_loss = dict(run.series("validation"))[run.result.best_step]
        assert run.result.metrics["loss"] == pytest.approx(best_loss, abs=1e-4)
        hidden = self._sources.rename(self._sources.with_name("hidden"))
        try:
            are_files = isinstance(self._instances[0], Path)
            served = self._forks.call(
                f"{IN_FORK}:serve", run.saved_model, self._instances, are_files
            )
        finally:
            hidden.rename(self._sources)
        first, second = served["scores"]
        assert np.sum([first, second], axis=1) == pytest.approx(1, abs=1e-5)
        assert first != pytest.approx(second, abs=1e-3)


@pytest.fixture(scope="module")
def job_for(tmp_path_factory, trainers, forks, tiny_models, tiny_data):
    return functools.cache(
        lambda name: Job(
            name, tmp_path_factory.mktemp(name), trainers, forks, tiny_models, tiny_data
        )
    )


def check_table_stays_on_servers(run):
    size, places = re.search(r"largest weight (\d+) on (.*)", run.log).groups()
    servers = re.findall(r"/job:ps/\S*task:(\d)", places)
    assert len(servers) == len(set(servers)) == 2
    in_steps = [int(each) for each in re.findall(r"largest tensor (\d+)", run.log)]
    assert 0 < max(in_steps) < int(size) // 2  # No step holds the table, or a shard of it.
    assert run.log.count("gathers True") == 3  # Embedding, tuning and validating were all seen.


@pytest.mark.parametrize(("model", "strategy", "cell"), list(documented_cells()))
def test_the_documented_table_holds(job_for, model, strategy, cell):
    job = job_for(model)

    run = job.train(strategy)

    outcome, _, table = cell.partition(", ")
    assert outcome in ("tuned", "tuned after the loop", "head only")
    assert table in ("", "table sharded")
    assert ("stay frozen" in job.warnings) == (outcome == "tuned after the loop")
    if outcome == "head only":
        assert "Only the head is trained: it fails on several devices (" in job.warnings
        assert "aggregation" in job.warnings
        assert run.resolved.topology.devices == 2
        assert all(name.startswith("head/") for name in run.arrays())
        assert np.mean(run.losses[-3:]) < np.mean(run.losses[:3])
    else:
        job.check_tuned(run)
    if table:
        check_table_stays_on_servers(run)
    if strategy == "mirrored":
        job.check_export(run)


@pytest.mark.parametrize(
    "model",
    [
        "bert_encoder",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in (
                "keras2_early_bert_encoder",
                "image_classifier",
                "signature_only",
                "tf1_saved_model",
                "tf1_rare_text_module",
            )
        ),
    ],
)
def test_other_conventions_are_tuned_and_exported(job_for, model):
    job = job_for(model)

    run = job.train("mirrored")

    job.check_tuned(run)
    job.check_export(run)


@pytest.mark.parametrize(
    "model", ["text_saved_model", pytest.param("keras2_bert_encoder", marks=pytest.mark.full)]
)
def test_sharding_a_saved_model_changes_no_output_or_gradient(forks, tiny_models, model):
    preprocessor = getattr(tiny_models, PREPROCESSORS[model]) if model in PREPROCESSORS else None
    parts, difference = forks.call(
        f"{IN_FORK}:beside_its_sharded_copy", getattr(tiny_models, model), preprocessor
    )
    assert parts == [1, 2]
    assert difference < 1e-5
