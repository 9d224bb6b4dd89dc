"""`hubtune predict` on chats."""

import csv
import io
import json
from pathlib import Path

import pytest

from tests.cli.test_predict import rows_of

TURNS = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "=two teas")]
ASKED = [{"role": role, "content": text} for role, text in TURNS]
WHOLE = [*ASKED, {"role": "assistant", "content": "Coming."}]
SPEAKERS = {"system": "system", "user": "human", "assistant": "gpt"}
SHARE_GPT = [{"from": SPEAKERS[each["role"]], "value": each["content"]} for each in WHOLE]
ALPACA = {"instruction": "=two teas", "input": "", "output": "Coming.", "system": "Be brief."}


def lines(record):
    return f"{json.dumps(record)}\n" * 2


def as_pandas_saves(messages):
    csv.writer(text := io.StringIO()).writerows([["", "messages"], [0, messages], [1, messages]])
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", lines({"prompt": "Hi", "messages": WHOLE})),
        ("a.jsonl", lines(WHOLE)),
        ("a.jsonl", lines({"dialog": WHOLE})),
        ("a.json", json.dumps([{"conversations": SHARE_GPT}] * 2, indent=1)),
        ("a.jsonl", lines(ALPACA | {"history": [["Hi", "Yes?"]]})),
        ("a.csv", as_pandas_saves(WHOLE)),
    ],
    ids=["openai", "bare", "renamed", "sharegpt", "alpaca", "pandas"],
)
def test_each_layout_asks_for_the_last_turn_again(run, service, name, content):
    Path(name).write_text(content)

    run(
        "predict",
        service.trained("chat", []),
        name,
        "-o",
        "out.csv",
        "--max-tokens=1",
        "--system=No",
    )

    assert service.asked == [[{"messages": ASKED, "max_tokens": 1}] * 2]
    header, row, _ = rows_of("out.csv")
    assert header[-6:-1] == ["last_message", "expected", "prediction", "truncated", "finish_reason"]
    assert row[-6:] == ["'=two teas", "Coming.", "'=two", "", "length", ""]


@pytest.mark.parametrize(
    "content",
    [json.dumps({"messages": ASKED}), json.dumps(ASKED), json.dumps({"messages": ASKED}, indent=1)],
    ids=["object", "list", "indented"],
)
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_file_may_hold_one_chat(run, service, name, content):
    Path(name).write_text(content)
    run("predict", service.trained("chat", []), name)
    assert service.asked == [[{"messages": ASKED}]]


def test_a_row_for_each_message_is_not_a_chat_for_each_row(run, service):
    Path("a.csv").write_text("role,content\nuser,Hi\nassistant,Yes?\nuser,Tea\n")
    assert "a row for each" in run("predict", service.trained("chat", []), "a.csv", status=1).err


def test_texts_and_a_column_of_them_are_single_messages(run, service):
    job = service.trained("chat", [])
    Path("a.csv").write_text("id,prompt\n1,two teas\n")
    options = ["--system", "Be brief.", "--temperature", "0.5", "--top-p", "0.9", "--seed", "0"]

    run("predict", job, "a.csv", *options)
    run("predict", job, "two teas", *options)

    messages = [ASKED[0], {"role": "user", "content": "two teas"}]
    assert (
        service.asked == [[{"messages": messages, "temperature": 0.5, "top_p": 0.9, "seed": 0}]] * 2
    )
    assert "two [cut off at" in run("predict", job, "two teas", "--max-tokens", "1").out
    assert "earliest turns did not fit" in run("predict", job, "a long order").out


def test_a_broken_chat_keeps_its_row(run, service):
    chats = [[{"role": "narrator", "content": "Hm"}], WHOLE[-1:], "Hi", ASKED]
    Path("a.jsonl").write_text("\n".join(json.dumps({"messages": each}) for each in chats))

    printed = run("predict", service.trained("chat", []), "a.jsonl", status=3).out.splitlines()

    assert "In line 1, the chat has a message, number 1, that has the role 'narrator'" in printed[0]
    assert "no message to answer" in printed[1]
    assert "is not a list" in printed[2]
    assert service.asked == [[{"messages": ASKED}]]


@pytest.mark.parametrize(("option", "named"), [("--seed=1", "`seed`"), ("--system=a", "--system")])
def test_a_classifier_refuses_what_is_for_chats(run, service, option, named):
    assert named in run("predict", service.trained(), "yes", option, status=1).err
