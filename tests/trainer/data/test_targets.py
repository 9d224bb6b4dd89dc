import json
from itertools import count

import pytest

from hubtune.errors import Refusal
from hubtune.orders import Inputs, ValidateOrder
from hubtune.spec import JobSpec
from hubtune.trainer.data.examples import Split
from hubtune.trainer.data.targets.prepare import ALTERNATIVE, prepare_targets


@pytest.fixture
def prepared(tmp_path):
    numbers = count()

    def run(dataset, **fields):
        order = ValidateOrder(
            spec=JobSpec(model="m", dataset="d", **fields),
            inputs=Inputs(model=tmp_path, dataset=dataset),
            examples_dir=tmp_path / f".examples{next(numbers)}",
        )
        data, rows = prepare_targets(order, lambda _: None), {}
        for split in map(Split, order.examples_dir.glob("*/")):
            sources, targets = (split.read(name, range(len(split))) for name in ("input", "target"))
            rows[split.name] = {
                source.decode(): [each.decode() for each in target.split(ALTERNATIVE)]
                for source, target in zip(sources, targets, strict=True)
            }
        return data, rows

    return run


def table(header, rows=range(10)):
    """Each cell is its column's name and its row's number, but `source` says "web"."""
    names = header.split(",")
    cells = lambda at: ("web" if name == "Source" else f"{name} {at}" for name in names)  # noqa: E731
    return "\n".join([header, *(",".join(cells(at)) for at in rows)])


@pytest.mark.parametrize(
    ("header", "source", "target"),
    [
        ("id,target,source,title", "source", "target"),
        ("issue_url,issue_title,body", "body", "issue_title"),
        ("Title,Body,Source", "Body", "Title"),
        ("completion,prompt,text", "prompt", "completion"),
        ("instruction,input,output", ["instruction", "input"], "output"),
        ("instruction,input,response", ["instruction", "input"], "response"),
        ("title,context,question,answers", ["question", "context"], "answers"),
        ("Source,text,target", "text", "target"),
        ("article,highlights,id", "article", "highlights"),
        ("label,text", "text", "label"),
    ],
)
def test_columns_are_inferred_from_usual_names(prepared, write, header, source, target):
    data, rows = prepared(write("data.csv", table(header)))

    assert data.columns == {"source": source, "target": target}
    sources = [source] if isinstance(source, str) else source
    assert (rows["train"] | rows["validation"])["\n\n".join(f"{s} 3" for s in sources)] == [
        f"{target} 3"
    ]


def test_two_unknown_columns_go_by_their_order_with_a_warning(prepared, write):
    content = "\n".join(json.dumps({"en": f"one {at}", "fr": f"un {at}"}) for at in range(10))
    data, _ = prepared(path := write("data.jsonl", content))
    assert data.columns == {"source": "en", "target": "fr"}
    assert "by their order" in data.report.warnings[0]

    data, _ = prepared(path, columns={"target": "en"})
    assert (data.columns, data.report.warnings) == ({"source": "fr", "target": "en"}, [])


def test_lists_are_sentences_or_alternatives_and_empty_cells_are_reported(prepared, write):
    records = [{"source": [f"One {at}. ", "Two.\n"], "target": [" A", "", "B"]} for at in range(30)]
    records += [{"source": [], "target": "A"}, {"source": "C", "target": [None, " "]}]

    data, rows = prepared(write("data.jsonl", "\n".join(map(json.dumps, records))))

    assert (rows["train"] | rows["validation"])["One 7. Two."] == ["A", "B"]
    assert "alternative answers (30 rows)" in data.report.warnings[0]
    assert (data.report.train, data.report.validation, data.report.skipped) == (24, 6, 2)
    assert [each.item for each in data.report.problems] == [
        "data.jsonl line 31",
        "data.jsonl line 32",
    ]


def test_own_splits_are_used_and_a_test_table_without_targets_is_not(prepared, write):
    write("set/train.csv", table("body,title"))
    write("set/dev.csv", table("title,body", range(10, 13)))
    data, rows = prepared(write("set/test.csv", table("id,body")).parent)

    assert rows.keys() == {"train", "validation"}
    assert rows["validation"]["body 11"] == ["title 11"]
    assert data.report.warnings == ["Not read, having no targets: test.csv."]


@pytest.mark.parametrize(
    ("header", "columns", "param"),
    [
        ("abstract,body,title", {}, "columns.source"),
        ("body,summary,title", {}, "columns.target"),
        ("body", {}, "columns.target"),
        ("body,title", {"source": "body", "target": 0}, "columns.target"),
    ],
)
def test_unclear_columns_are_refused(prepared, write, header, columns, param):
    with pytest.raises(Refusal) as raised:
        prepared(write("data.csv", table(header)), columns=columns)
    assert (raised.value.code, raised.value.param) == ("invalid_columns", param)


def test_chat_messages_give_their_contents(prepared, write):
    records = (
        {name: [{"role": "any", "content": f"{name} {at}"}] for name in ("prompt", "completion")}
        for at in range(10)
    )
    _, rows = prepared(write("data.jsonl", "\n".join(map(json.dumps, records))))
    assert (rows["train"] | rows["validation"])["prompt 3"] == ["completion 3"]


@pytest.mark.parametrize(
    ("cell", "kept"),
    [
        ("    return a\r\n\tb \n", "    return a\n\tb"),
        ("\n \n\tindented", "\tindented"),
        (" one space", "one space"),
        (" context\n more", " context\n more"),
    ],
)
def test_texts_keep_their_indentation(prepared, tmp_path, cell, kept):
    rows = [
        {"source": cell, "target": cell},
        *({"source": f"{n}", "target": "b"} for n in range(9)),
    ]
    (path := tmp_path / "rows.json").write_text(json.dumps(rows))

    _, found = prepared(path)

    assert (found["train"] | found["validation"])[kept] == [kept]


def turns(*speakers, keys=("role", "content")):
    return [dict(zip(keys, (speaker, f"said by {speaker}"), strict=True)) for speaker in speakers]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": turns("system", "user", "assistant")},
        {"prompt": "a", "messages": turns("user", "assistant")},
        {"conversations": turns("human", "gpt", keys=("from", "value")), "id": "a"},
        {"instruction": "a", "input": "", "output": "b", "history": [["c", "d"]]},
        turns("user", "assistant"),
    ],
)
def test_a_chat_is_refused_for_a_model_that_reads_none(prepared, tmp_path, row):
    (path := tmp_path / "rows.jsonl").write_text(f"{json.dumps(row)}\n" * 9)

    with pytest.raises(Refusal, match="holds chats"):
        prepared(path)


def test_the_text_inside_a_messages_parts_is_used(prepared, tmp_path):
    def said(role, text):
        return [{"role": role, "content": [{"type": "text", "text": text}]}]

    rows = [
        {"prompt": said("user", f"q{n}"), "completion": said("assistant", "a")} for n in range(9)
    ]
    (path := tmp_path / "rows.json").write_text(json.dumps(rows))

    _, found = prepared(path)

    assert found["train"] | found["validation"] == {f"q{n}": ["a"] for n in range(9)}
