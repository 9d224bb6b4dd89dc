import json
import sys

import pytest

from hubtune.cli import extras
from hubtune.cli.main import main
from hubtune.cli.specs import assign
from tests.api.service import SPEC, TOKEN


@pytest.fixture
def run(service, monkeypatch, capsys):
    monkeypatch.setenv("HUBTUNE_HOME", str(service.settings.home))
    monkeypatch.setenv("HUBTUNE_URL", service.url)
    monkeypatch.setenv("HUBTUNE_TOKEN", TOKEN)

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["hubtune", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    return run_command


def test_a_job_from_submit_to_download(run, service, tmp_path):
    job = run("submit", *SPEC.values(), "--gpus", 2, "--set", "epochs=3", "--tag", "a").strip()
    spec = json.loads(run("show", job, "--json"))["spec"]
    assert (spec["gpus"], spec["hyperparameters"]["epochs"], spec["tags"]) == (2, 3, ["a"])
    assert run("pause", job) == f"{job}: paused\n"
    assert job in run("jobs", "--state", "paused")
    assert run("resume", job) == f"{job}: validating\n"
    service.succeed(job)
    assert "accuracy 0.8750" in run("watch", job)
    run("download", job, tmp_path / "model")
    assert (tmp_path / "model/saved_model.pb").exists()
    assert run("token") == f"{TOKEN}\n"


def test_failures_exit_with_1_and_say_why(run, service, monkeypatch):
    job = service.submit()
    run("cancel", job)
    assert "cancelled" in run("watch", job, status=1)
    assert "no job 'nothing'" in run("show", "nothing", status=1)
    assert "`hyperparameters.epochs`" in run("submit", *SPEC.values(), "--set", "epoch=3", status=1)
    assert "no job ''" in run("show", "", status=1)
    assert "KEY=VALUE" in run("submit", *SPEC.values(), "--set", "epochs", status=2)
    monkeypatch.setenv("HUBTUNE_MAX_CLASSES", "many")
    assert "HUBTUNE_MAX_CLASSES" in run("jobs", status=1)


def test_users_text_cannot_drive_the_terminal(run, service):
    text = "[red]\x1b[2J\x9b"
    job = service.submit(name=text)
    service.log(job, text)
    for printed in (run("jobs"), run("show", job), run("logs", job)):
        assert r"[red]\x1b[2J\x9b" in printed


def test_a_missing_extra_prints_a_line_that_names_this_copy(run, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: module != "tensorflow")
    line = run("serve", status=1).splitlines()[-1]
    assert "pip install" in line
    assert "[worker]" in line
    assert "://" in line


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("learning-rate=3e-5", {"hyperparameters": {"learning_rate": 3e-5}}),
        ("hyperparameters.fine_tune=False", {"hyperparameters": {"fine_tune": False}}),
        ("class_weight.v1.2=2", {"hyperparameters": {"class_weight": {"v1.2": 2}}}),
        ("columns.label = 0", {"columns": {"label": 0}}),
        ('columns.text=["a","b"]', {"columns": {"text": ["a", "b"]}}),
        ("validation_dataset=.1", {"validation_dataset": 0.1}),
        ("test_dataset=./a=b.csv", {"test_dataset": "./a=b.csv"}),
        ("name=007", {"name": "007"}),
        ("name=7", {"name": "7"}),
    ],
)
def test_set_reads_values_as_people_type_them(assignment, expected):
    spec = {}
    assign(spec, assignment)
    assert spec == expected
