"""The forms in which chats are saved all give the same messages."""

import csv
import json
import re
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.chats import read_chat
from hubtune.errors import Refusal
from hubtune.orders import Inputs, ValidateOrder
from hubtune.spec import Columns, JobSpec
from hubtune.tables.cells import WrongShape
from hubtune.tables.formats import open_table
from hubtune.tables.table import SAMPLE_ROWS, TableFile
from hubtune.trainer.data.examples import Split
from hubtune.trainer.data.targets.chats import RENDERED_FIELDS
from hubtune.trainer.data.targets.prepare import prepare_targets
from hubtune.trainer.data.targets.roles import Roles, find_roles

ROLES = ("system", "user", "assistant", "user", "assistant")
ORDER = re.compile(rb"Order \d+")


def texts(n):
    return ["Be brief.", "Hi", "Hello", f"Order {n}?", f"It left, {n}."]


def messages(n):
    return [{"role": r, "content": c} for r, c in zip(ROLES, texts(n), strict=True)]


def in_parts(n):
    return [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages(n)]


def share_gpt(n):
    speakers = ("human", "gpt") * 2
    return [{"from": s, "value": v} for s, v in zip(speakers, texts(n)[1:], strict=True)]


def alpaca(n):
    system, *earlier, question, answer = texts(n)
    asked = {"instruction": question, "input": "", "output": answer}
    return asked | {"system": system, "history": [earlier]}


FORMS = {
    "openai": lambda n: {"messages": messages(n)},
    "bare": messages,
    "parts": lambda n: {"messages": in_parts(n)},
    "sharegpt": lambda n: {"id": n, "conversations": share_gpt(n), "system": "Be brief."},
    "beside a prompt": lambda n: {"prompt": "Hi", "messages": messages(n)},
    "another name": lambda n: {"dialog": messages(n), "topic": "orders"},
    "alpaca": alpaca,
    "trl": lambda n: {"prompt": in_parts(n)[:-1], "completion": in_parts(n)[-1:]},
    "answer apart": lambda n: {"messages": messages(n)[:-1], "response": texts(n)[-1]},
    "unanswered end": lambda n: {"messages": [*messages(n), {"role": "user", "content": "Bye"}]},
}


def save(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":  # As pandas does, with Python's spelling of a list.
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        lines = "\n".join(map(json.dumps, rows))
        path.write_text(lines if path.suffix == ".jsonl" else json.dumps(rows, indent=1))
    return path


@pytest.fixture
def prepared(tmp_path):
    numbers = count()

    def run(dataset, **fields):
        order = ValidateOrder(
            spec=JobSpec(model="m", dataset="d", **fields),
            inputs=Inputs(model=tmp_path, dataset=dataset),
            examples_dir=tmp_path / f".examples{next(numbers)}",
        )
        data = prepare_targets(
            order,
            lambda _: None,
            lambda chat: dict.fromkeys(RENDERED_FIELDS, json.dumps(chat).encode()),
        )
        splits = map(Split, order.examples_dir.glob("*/"))
        chats = [json.loads(c) for each in splits for c in each.read("prompt", range(len(each)))]
        return data.report, sorted(chats, key=str)

    return run


@pytest.mark.parametrize(
    ("form", "suffix"),
    [
        *((form, suffix) for form in FORMS for suffix in (".jsonl", ".json")),
        *(
            (form, suffix)
            for form in ("openai", "alpaca", "trl")
            for suffix in (".csv", ".parquet")
        ),
    ],
)
def test_each_form_gives_the_same_chats(prepared, tmp_path, form, suffix):
    report, chats = prepared(save(tmp_path / f"rows{suffix}", [*map(FORMS[form], range(9))]))

    assert chats == [{"messages": messages(n)} for n in range(9)]
    assert report.warnings == []


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_tools_keep_their_numbers_and_truths(prepared, tmp_path, suffix):
    schema = {"name": "find", "strict": True, "parameters": {"minimum": 1.5, "enum": ["1"]}}
    tools = [{"type": "function", "function": each} for each in (schema, {"name": "stop"})]
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}
    calling = {"role": "assistant", "content": None, "tool_calls": [call], "weight": 0}
    result = {"role": "tool", "content": "ok", "tool_call_id": "c"}
    rows = [
        {"messages": [messages(n)[3], calling, result, messages(n)[4]], "tools": tools}
        for n in range(9)
    ]

    _, [chat, *_] = prepared(save(tmp_path / f"rows{suffix}", rows))

    parsed = call | {"function": {"name": "find", "arguments": {"n": 1}}}
    assert json.dumps(chat["tools"]) == json.dumps(tools)
    assert chat["messages"][1:3] == [calling | {"content": "", "tool_calls": [parsed]}, result]


def test_a_chat_that_cannot_be_used_is_reported_with_its_cause(prepared, tmp_path):
    question, answer = messages(0)[3:]
    faults = {
        "'narrator'": [question | {"role": "narrator"}, answer],
        "'image_url'": [question | {"content": [{"type": "image_url"}]}, answer],
        "`weight` '0.5'": [question, answer | {"weight": 0.5}],
        "no answer to learn": [question, answer | {"weight": 0}],
        "empty answer": [question, answer | {"content": None}],
        "no `content`": [question, {"role": "assistant", "contnet": "a"}],
        "no message from the user": [answer],
        "is not a list": "Hello",
    }
    rows = [{"messages": each} for each in (*faults.values(), *map(messages, range(90)))]

    report, chats = prepared(save(tmp_path / "rows.jsonl", rows))

    assert len(chats) == 90
    for named, problem in zip(faults, report.problems, strict=True):
        assert named in problem.reason


def test_a_folders_tables_may_differ_in_whether_they_have_earlier_turns(prepared, tmp_path):
    (folder := tmp_path / "set").mkdir()
    save(folder / "train.json", [*map(alpaca, range(9))])
    save(folder / "dev.json", [{"instruction": "Why?", "input": "", "output": "So."}] * 2)

    report, chats = prepared(folder)

    assert (report.train, report.validation) == (9, 2)
    assert [each["content"] for each in chats[-1]["messages"]] == ["Why?", "So."]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("form", ["sharegpt", "alpaca"])
def test_a_system_message_or_history_that_only_late_rows_have_is_read(
    prepared, tmp_path, form, suffix
):
    blank = {"system": None} | ({"history": None} if form == "alpaca" else {})
    rows = [*(FORMS[form](n) | blank for n in range(SAMPLE_ROWS + 5)), FORMS[form](-1)]

    _, chats = prepared(save(tmp_path / f"rows{suffix}", rows))

    assert {"messages": messages(-1)} in chats


def test_a_conversations_rows_stay_on_one_side_but_a_greeting_joins_none(prepared, tmp_path):
    def row(n, turns):
        pairs = [["Hi", "Hello"], *([f"Order {n}, item {at}?", "Yes."] for at in range(turns))]
        return {"instruction": pairs[-1][0], "output": pairs[-1][1], "history": pairs[:-1]}

    rows = [row(0, 0), *(row(n, turns) for n in range(20) for turns in (1, 2, 3))]

    report, _ = prepared(save(tmp_path / "rows.jsonl", rows), test_dataset=0.2)

    orders = [
        {order for each in split.read("input", range(len(split))) for order in ORDER.findall(each)}
        for split in map(Split, (tmp_path / ".examples0").glob("*/"))
    ]
    assert sum(map(len, orders)) == 20
    assert report.train + report.validation + report.test == len(rows)
    assert min(report.validation, report.test) >= 9


def test_of_two_columns_of_chats_one_must_be_named(prepared, tmp_path):
    rows = [{"chosen": messages(n), "rejected": messages(-n)} for n in range(9)]
    with pytest.raises(Refusal) as raised:
        prepared(path := save(tmp_path / "rows.jsonl", rows))

    assert raised.value.param == "columns.messages"
    assert prepared(path, columns={"messages": "chosen"})[1][3] == {"messages": messages(3)}


def test_a_dialogue_beside_its_summary_is_a_source(tmp_path):
    rows = [{"dialogue": messages(n), "summary": f"Order {n} left."} for n in range(9)]
    table = open_table(TableFile(save(tmp_path / "rows.jsonl", rows), "rows.jsonl"))

    roles = find_roles(table, Columns(), reads_chats=True)

    assert isinstance(roles, Roles)
    assert roles.as_used() == {"source": "dialogue", "target": "summary"}


KEYS = st.sampled_from(["role", "content", "tool_calls", "function", "name", "text", "weight"])
VALUES = st.recursive(
    st.sampled_from([None, 0, True, "", "user", "assistant", "text", "{", "[1]"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, VALUES, max_size=3), VALUES)
def test_any_message_is_refused_or_read_and_then_stays_the_same(fields, tools):
    try:
        chat = read_chat([{"role": "assistant", "content": "a"} | fields], tools=tools)
    except WrongShape:
        return
    assert read_chat(**chat) == chat
