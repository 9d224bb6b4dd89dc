"""Names, labels, file names and log lines stay text in the terminal and in every CSV."""

import json
import re
from pathlib import Path

import pytest

from hubtune.errors import ErrorInfo
from hubtune.spreadsheet import as_cell
from tests.cli.test_predict import rows_of

HOSTILE = "=1+1<img src=x>[red]\x1b[2J\x9b\r\u202e"
SPELT_OUT = r"=1+1<img src=x>[red]\x1b[2J\x9b\r\u202e"


def is_inert(text):
    return text.replace("\n", "").isprintable()


def test_the_terminal_shows_it_as_text(run, service):
    job = service.trained("image_classification", classes=[HOSTILE, "b"], name=HOSTILE)
    service.log(job, HOSTILE)
    service.measure(job, "train", HOSTILE, {1: 0.5})
    Path(HOSTILE).write_text("an image")
    times_shown = {("jobs",): 1, ("show", job): 2, ("watch", job): 2, ("logs", job): 1}
    times_shown |= {("metrics", job): 1, ("predict", job, HOSTILE): 2}
    for command, times in times_shown.items():
        printed = run(*command)
        assert printed.out.count(SPELT_OUT) == times, command
        assert is_inert(printed.out + printed.err), command
        as_json = run(*command, "--json").out
        assert is_inert(as_json), command
        assert json.dumps(HOSTILE) in as_json, command


def test_errors_show_it_as_text(run, service):
    job = service.submit()
    service.move(job, "failed", error=ErrorInfo(code="x", message=HOSTILE, hint=HOSTILE))
    for command in (("watch", job), ("submit", "m", HOSTILE)):
        printed = run(*command, status=1).err
        assert (SPELT_OUT in printed, is_inert(printed)) == (True, True)
    assert is_inert(run("events", job).out)


def test_usage_errors_show_it_as_text(run):
    Path(HOSTILE).mkdir()
    for arguments in (["show", "a", HOSTILE], ["show", f"--{HOSTILE}"], ["train", HOSTILE]):
        assert not {*"\x1b\x9b\r"} & {*run(*arguments, status=2).err}


def test_a_line_break_cannot_forge_an_entry(run, service):
    job = service.submit(name="a\n00:00:00 forged")
    service.log(job, "a\n00:00:00 forged")
    for printed in (run("jobs").out, run("show", job).out, run("logs", job).out):
        assert "forged" in printed
        assert not re.search("^00:00:00 forged", printed, re.MULTILINE)


def test_every_csv_holds_it_as_text(run, service):
    cell = f"'{SPELT_OUT}"
    images = service.trained("image_classification", classes=[HOSTILE, "b"])
    Path(HOSTILE).write_text("an image")
    run("predict", images, HOSTILE, "--out", "files.csv", "--scores")
    header, row = rows_of("files.csv")
    assert (row[:2], header[3]) == ([cell, cell], f"score {SPELT_OUT}")

    Path("in.json").write_text(json.dumps([{"text": HOSTILE, HOSTILE: "@a"}]))
    run("predict", service.trained(), "in.json", "--out", "table.csv")
    assert [row[:2] for row in rows_of("table.csv")] == [["text", cell], [cell, "'@a"]]

    service.measure(images, "train", HOSTILE, {1: 0.5})
    run("metrics", images, "--out", "metrics.csv")
    assert rows_of("metrics.csv")[1] == ["train", cell, "1", "0.5"]


@pytest.mark.parametrize("text", ["=A1", "+A1", "-1+A1", "@A1", " =A1", "\tA", "\n=A1", "\uff1dA1"])
def test_each_start_of_a_formula_is_disarmed(text):
    assert as_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-1", "+1.5e-3", "a=b", "カード", ""])
def test_numbers_and_plain_texts_are_left_alone(text):
    assert as_cell(text) == text
