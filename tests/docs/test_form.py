"""What can be checked of the samples without a server."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from hubtune.cli.main import app
from hubtune.errors import ErrorCode
from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.spec_files import assign
from hubtune.sweeps import SweepSpec
from tests.cli.test_commands import command_names
from tests.docs.not_run import NOT_RUN
from tests.docs.samples import PAGES, ROOT, SAMPLES, samples_in

CLI = typer.main.get_command(app)
UNRUN = [sample for sample in samples_in("sh", "python") if not sample.runs]


def test_every_block_names_a_language_that_is_checked_or_is_no_code():
    known = ("python", "sh", "json", "yaml", "text", "mermaid")
    assert [str(sample) for sample in SAMPLES if sample.language not in known] == []


@pytest.mark.parametrize("page", sorted({*PAGES} - {"architecture.md", "benchmarks.md"}))
def test_a_page_starts_with_an_example(page):
    first = min(sample.line for sample in SAMPLES if sample.page == page)
    before = PAGES[page].read_text().splitlines()[1 : first - 1]
    assert len([line for line in before if line]) <= 3


@pytest.mark.parametrize(("page", "words"), NOT_RUN)
def test_each_excuse_is_for_one_sample(page, words):
    assert sum(sample.page == page and words in sample.code for sample in UNRUN) == 1


@pytest.mark.parametrize("sample", samples_in("json", "yaml"), ids=str)
def test_data_parses_and_job_fields_are_valid(sample):
    value = (json.loads if sample.language == "json" else yaml.safe_load)(sample.code)
    if isinstance(value, dict) and {"model", "dataset", "columns", "hyperparameters"} & {*value}:
        JobSpec.model_validate({"model": "m", "dataset": "d"} | value)
    if isinstance(value, dict) and "job" in value:
        SweepSpec.model_validate(value)


@pytest.mark.parametrize("sample", UNRUN, ids=str)
def test_a_sample_that_is_not_run_names_only_what_exists(sample):
    if sample.language == "python":
        compile(sample.code, str(sample), "exec")
        return
    subprocess.run(["bash", "-n", "-c", sample.code], check=True)
    code = re.sub(r"(^|\s)#.*", "", sample.code.replace("\\\n", " "), flags=re.MULTILINE)
    for arguments in re.findall(r"(?:^|\s)hubtune ([^\n&|;)]+)", code):
        command, words = CLI, shlex.split(arguments)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        command.make_context("hubtune", words)
    for target in re.findall(r"^make (\S+)", code, re.MULTILINE):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for path in re.findall(r"\b(?:examples|benchmarks)/[\w./-]+", code):
        assert (ROOT / path).exists()
    compose = "".join(file.read_text() for file in ROOT.glob("docker-compose*.yml"))
    for name in re.findall(r"\bHUBTUNE_(\w+)", code):
        assert name.lower() in Settings.model_fields or re.search(rf"HUBTUNE_{name}\b", compose)


def test_each_setting_in_the_flag_table_is_valid():
    found = re.findall(r"--set (\w+=[\w.]+)", PAGES["make-image-classifier.md"].read_text())
    assert found
    for assignment in found:
        assign(spec := {"model": "m", "dataset": "d"}, assignment)
        JobSpec.model_validate(spec)


def test_the_manual_has_every_command():
    manual = PAGES["cli.md"].read_text()
    assert [name for name in command_names(CLI) if not re.search(f"`{name}[ `]", manual)] == []


def test_the_manual_has_every_error_code_setting_and_field():
    fields = PAGES["api.md"].read_text()
    codes, manual = (
        PAGES["troubleshooting.md"].read_text(),
        "".join(map(Path.read_text, PAGES.values())),
    )
    assert [code for code in ErrorCode if f"`{code}`" not in codes] == []
    assert [name for name in Settings.model_fields if f"HUBTUNE_{name.upper()}" not in manual] == []
    assert [name for name in JobSpec.model_fields if f"`{name}`" not in fields] == []
    sweeps = PAGES["sweeps.md"].read_text()
    assert [name for name in SweepSpec.model_fields if f"`{name}`" not in sweeps] == []


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
