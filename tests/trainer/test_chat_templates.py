"""What a template makes of a chat, and which of its tokens are trained."""

import json
import re

import pytest
from jinja2 import Template
from tokenizers import Tokenizer

from tests.support import tiny_tokenizers
from tests.support.hub_builders import CHAT_TEMPLATE

RENDERED = "tests.trainer.chats_in_fork:rendered"
OPENING = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
# Like Qwen3's, it shows thoughts only in the last answer, and writes tools and their calls.
THINKING = (
    "{% if tools %}{{ '<|im_start|>system\n' + tools | tojson + '<|im_end|>\n' }}{% endif %}"
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}"
    "{% if m.role == 'assistant' %}{% generation %}"
    "{% if loop.last %}<think>{{ m.reasoning_content }}{{ '</think>\n' }}{% endif %}"
    "{{ m.content.split('</think>')[-1] }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}{% endgeneration %}"
    "{% else %}{{ m.content }}{% endif %}{{ '<|im_end|>\n' }}{% endfor %}" + OPENING
)
# Like Mistral's, it moves the system message into the last question, and opens no answer.
MOVING = (
    "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[Q]"
    "{{ messages[0].content + '|' if loop.revindex < 3 and messages[0].role == 'system' }}"
    "{{ m.content | trim }}[A]{% else %}{{ m.content + eos_token }}{% endif %}{% endfor %}"
)
CALL = {"function": {"name": "sun", "arguments": '{"days": 2, "é": "<b>"}'}}


def said(*contents, system=None):
    roles = ("user", "assistant")
    messages = [{"role": roles[at % 2], "content": each} for at, each in enumerate(contents)]
    return [{"role": "system", "content": system}] * bool(system) + messages


@pytest.fixture
def model(tmp_path):
    def write(template, **settings):
        tiny_tokenizers.llama().save(str(tmp_path / "tokenizer.json"))
        settings |= {"eos_token": "<|end|>", "chat_template": template}
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
        return tmp_path

    return write


def assert_tokens(folder, found, expected):
    """`expected` has «» around what is trained. Each stretch is tokenized by itself."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    wanted = [
        (id_, at % 2 == 1)
        for at, stretch in enumerate(re.split("[«»]", expected))
        for id_ in tokenizer.encode(stretch).ids
    ]
    assert [*zip(found["ids"], found["trained"], strict=True)] == wanted


def test_only_answers_and_their_end_tokens_are_trained(forks, model):
    messages = said("rain", "rain", "assistant\nsoup ", "salt", "<|im_end|>", "café 🙂 ")
    messages[3]["weight"] = 0
    greeting = said("", "good", "goal", "team")[1:]
    folder = model(CHAT_TEMPLATE)

    found, greeted = forks.call(RENDERED, folder, [{"messages": messages}, {"messages": greeting}])

    start = "<|im_start|>system\nBe good.<|im_end|>\n"
    user, assistant, end = "<|im_start|>user\n", "<|im_start|>assistant\n", "<|im_end|>"
    prompt = (
        f"{start}{user}rain{end}\n{assistant}«rain{end}»\n{user}assistant\nsoup {end}\n"
        f"{assistant}salt{end}\n{user}{end}{end}\n{assistant}"
    )
    assert_tokens(folder, found, f"{prompt}«café 🙂 {end}»\n")
    assert (found["prompt"], found["answer"]) == (re.sub("[«»]", "", prompt), "café 🙂 ")
    assert_tokens(
        folder, greeted, f"{start}{assistant}«good{end}»\n{user}goal{end}\n{assistant}«team{end}»\n"
    )


def test_rewritten_turns_and_tool_calls_are_trained_as_the_template_shows_them(forks, model):
    messages = said("rain", "<think>wind</think>snow", "more")
    messages += [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": ""}]
    messages += [{"role": "assistant", "content": "sun"}]
    named = [{"name": "default", "template": THINKING}, {"name": "rag", "template": "{{ 1/0 }}"}]
    folder = model(named)

    [found] = forks.call(RENDERED, folder, [{"messages": messages, "tools": [{"type": "x"}]}])

    assert_tokens(
        folder,
        found,
        '<|im_start|>system\n[{"type": "x"}]<|im_end|>\n<|im_start|>user\nrain<|im_end|>\n'
        "<|im_start|>assistant\n«snow<|im_end|>»\n<|im_start|>user\nmore<|im_end|>\n"
        '<|im_start|>assistant\n«{"name": "sun", "arguments": {"days": 2, "é": "<b>"}}<|im_end|>»\n'
        "<|im_start|>tool\n<|im_end|>\n<|im_start|>assistant\n«<think></think>\nsun<|im_end|>»\n",
    )
    assert found["answer"] == "sun"


@pytest.mark.full
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (MOVING, "[Q]rain[A]«12<|end|>»[Q]good|soup[A]«34<|end|>»"),
        (
            None,
            "### System:\ngood\n\n### User:\nrain \n\n### Assistant:\n«12<|end|>»\n\n"
            "### User:\nsoup\n\n### Assistant:\n«34<|end|>»\n\n",
        ),
    ],
    ids=["moving", "default"],
)
def test_templates_without_chatml(forks, model, template, expected):
    row = {"messages": said("rain ", "12", "soup", "34", system="good")}
    [found] = forks.call(RENDERED, folder := model(template), [row])
    assert_tokens(folder, found, expected)


def test_a_long_chat_loses_whole_early_turns_and_never_its_answer(forks, model):
    long, last = said(*["rain snow", "wind"] * 500, system="good"), said("soup", "salt", "a", "b")
    rows = [{"messages": each} for each in (long + last, long[:1] + last, said("a", "rain " * 99))]
    folder = model(CHAT_TEMPLATE)
    kept = Template(CHAT_TEMPLATE).render(rows[1])
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(kept).ids

    limited = [each | {"max_length": len(ids) + 9} for each in rows]
    cut, fitting, hopeless = forks.call(RENDERED, folder, limited)

    assert (fitting["ids"], fitting["lost_turns"]) == (ids, False)
    assert cut == fitting | {"lost_turns": True}
    assert "even without its early turns" in hopeless


@pytest.mark.full
def test_what_a_template_would_drop_or_rejects_is_named(forks, model):
    calls = [*said("rain"), {"role": "assistant", "content": "a", "tool_calls": [CALL]}]
    rows = {
        "`tool_calls`": {"messages": calls},
        "`tools`": {"messages": said("a", "b"), "tools": [{"name": "sun"}]},
        "`system` message": {"messages": said("a", "b", system="c")},
        "template: Too long": {"messages": said(*"abcdef")},
        "spells the model's end token": {"messages": said("a", "b<|im_end|>c")},
    }
    template = "{{ raise_exception('Too long') if messages[4:] }}" + CHAT_TEMPLATE.replace(
        "in messages", "in messages if message.role != 'system'"
    )

    for name, found in zip(
        rows, forks.call(RENDERED, model(template), [*rows.values()]), strict=True
    ):
        assert name in found


def test_a_template_is_held_to_its_limits(forks):
    templates = {
        "512 MiB of memory": "{{ 'a' * 10**10 }}",
        "more than 8 MiB": "{{ 'a' * 10**7 }}",
        "no loader": "{% include 'tokenizer.json' %}",
        "2 seconds": "{% for a in range(9999) %}" * 3 + "{% endfor %}" * 3,
    }
    found = forks.call("tests.trainer.chats_in_fork:refusals", [*templates.values()])

    for why, message in zip(templates, found, strict=True):
        assert why in message
