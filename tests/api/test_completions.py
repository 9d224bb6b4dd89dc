"""OpenAI's own client on a job, and the sampling settings of the predict route."""

import json

import openai
import pytest

from tests.api.service import TOKEN
from tests.sdk.trained import OF_OLD_EXPORT, UNUSABLE, service, shared_service

__all__ = ["service", "shared_service"]

TOOLS = [{"type": "function", "function": {"name": "brew", "parameters": {"type": "object"}}}]


def said(text):
    return [{"role": "user", "content": text}]


@pytest.fixture
def client(service):
    with openai.OpenAI(base_url=f"{service.url}/v1", api_key=TOKEN, max_retries=0) as opened:
        opened._strict_response_validation = True
        yield opened


@pytest.fixture
def job(service):
    return service.trained("chat", [])


def test_a_reply_has_its_usage_and_neutral_parameters_pass(service, client, job):
    reply = client.chat.completions.create(
        model=job,
        messages=[
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "two oat lattés"}]},
        ],
        max_completion_tokens=2,
        temperature=1,
        top_p=None,
        frequency_penalty=0.0,
        logprobs=False,
        response_format={"type": "text"},
        reasoning_effort=None,
        user="ana",
    )

    [choice] = reply.choices
    assert (reply.model, choice.message.content, choice.finish_reason) == (job, "two oat", "length")
    assert reply.usage.to_dict() == {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}
    messages = [{"role": "system", "content": "Be brief."}, *said("two oat lattés")]
    assert service.asked == [[{"messages": messages, "temperature": 1, "max_tokens": 2}]]


def test_lost_turns_and_an_export_that_counts_no_tokens_are_told(client, job):
    assert client.chat.completions.create(model=job, messages=said("so long")).truncated
    assert not client.chat.completions.create(model=job, messages=said("short")).truncated
    with pytest.raises(openai.UnprocessableEntityError, match="train the job again"):
        client.chat.completions.create(model=job, messages=said(OF_OLD_EXPORT))


def test_choices_have_their_own_seeds_and_end_at_the_first_stop(service, client, job):
    reply = client.chat.completions.create(
        model=job, messages=said("a, b. c d"), n=2, seed=2**63 - 1, stop=[".", ","], max_tokens=3
    )

    seen = [(each.index, each.message.content, each.finish_reason) for each in reply.choices]
    assert seen == [(0, "a", "stop"), (1, "a", "stop")]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (6, 6)
    assert [each["seed"] for each in service.asked[0]] == [2**63 - 1, -(2**63)]


def test_a_stream_adds_up_to_the_reply(service, client, job):
    text = "one\n\ndata: [DONE]\u2028two"
    asked = {"model": job, "messages": said(text), "stream_options": {"include_usage": True}}
    with client.chat.completions.stream(**asked, n=2) as stream:
        whole = stream.get_final_completion()

    assert [(each.message.content, each.finish_reason) for each in whole.choices] == [
        (text, "stop")
    ] * 2
    assert whole.usage.completion_tokens == 4
    raw = service.http.post("/v1/chat/completions", json=asked | {"stream": True})
    assert raw.headers["Content-Type"].startswith("text/event-stream")
    assert raw.text.endswith("}\n\ndata: [DONE]\n\n")


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ('Yes.\n<tool_call>\n{"name": "brew", "arguments": {"cups": 2}}\n</tool_call>', "Yes."),
        ('{"name": "brew", "parameters": {"cups": 2}}', None),
    ],
)
def test_a_call_of_an_offered_tool_is_no_text(service, client, job, text, content):
    asked = {"model": job, "messages": said(text), "tools": TOOLS}
    with client.chat.completions.stream(**asked) as stream:
        [streamed] = stream.get_final_completion().choices
    [whole] = client.chat.completions.create(**asked).choices

    for choice in (streamed, whole):
        [call] = choice.message.tool_calls
        assert (choice.message.content, choice.finish_reason) == (content, "tool_calls")
        assert (call.function.name, json.loads(call.function.arguments)) == ("brew", {"cups": 2})
    assert service.asked[-1][0]["tools"] == TOOLS

    result = {"role": "tool", "tool_call_id": call.id, "content": "Brewed."}
    asked["messages"] = [*said("Coffee"), whole.message, result, *said(text)]
    [plain] = client.chat.completions.create(**asked, tool_choice="none").choices
    assert (plain.message.content, plain.message.tool_calls) == (text, None)
    assert "tools" not in service.asked[-1][0]


@pytest.mark.parametrize(
    "wrong",
    [
        {"logprobs": True},
        {"presence_penalty": 0.5},
        {"response_format": {"type": "json_object"}},
        {"tool_choice": "required"},
        {"temperature": 3},
        {"n": 51},
        {"messages": said([{"type": "image_url", "image_url": {"url": "data:,"}}])},
        {"messages": said(UNUSABLE)},
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, job, wrong):
    with pytest.raises(openai.UnprocessableEntityError) as raised:
        client.chat.completions.create(**{"model": job, "messages": said("Hi")} | wrong)
    assert [raised.value.param] == [*wrong]
    assert "Instance" not in raised.value.message


@pytest.mark.parametrize(
    "wrong",
    [
        {"model": "\0"},
        {"model": "\ud83d"},
        {"\ud83d": 1},
        {"messages": said("\ud83d")},
        {"messages": said("a" * 300_000), "n": 2},
        *({"messages": said(content)} for content in (7, {"a": 1}, [None], [[1]])),
    ],
)
def test_odd_bodies_are_refused(service, job, wrong):
    body = json.dumps({"model": job, "messages": said("Hi")} | wrong)
    assert service.http.post("/v1/chat/completions", content=body).status_code == 422


def test_only_trained_language_models_are_models(service, client, job):
    plain = service.trained("text_to_text", [])
    others = [service.trained(columns={"text": "prompt"}), service.submit(), "gpt-4o"]

    listed = [each.id for each in client.models.list()]
    assert listed[:2] == [plain, job]
    assert not {*others} & {*listed}
    assert client.models.retrieve(job).owned_by == "admin"
    assert client.chat.completions.create(model=plain, messages=said("Hi")).usage.total_tokens == 4
    for other in others:
        with pytest.raises(openai.NotFoundError, match="has trained a language model"):
            client.chat.completions.create(model=other, messages=said("Hi"))


def test_settings_beside_the_instances_fill_in_only_what_each_lacks(service):
    def predict(job, *instances):
        body = {"instances": instances, "temperature": 0.5, "seed": 1}
        return service.http.post(f"/jobs/{job}/predict", json=body)

    assert predict(service.trained("text_to_text", []), "a", {"source": "b", "seed": 2}).is_success
    assert service.asked == [
        [{"source": text, "temperature": 0.5, "seed": n} for n, text in enumerate("ab", 1)]
    ]
    assert predict(service.trained("chat", []), "a").is_success
    assert service.asked[-1] == [{"messages": said("a"), "temperature": 0.5, "seed": 1}]
    refused = predict(service.trained(), "a")
    assert (refused.status_code, refused.json()["error"]["param"]) == (422, "temperature")
