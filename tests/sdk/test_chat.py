import numpy as np
import pytest

import hubtune
from tests.sdk.trained import UNUSABLE

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "a b"}]


@pytest.mark.parametrize("task", ["chat", "text_to_text"])
def test_a_list_of_messages_is_one_chat_and_a_list_of_chats_is_several(service, task):
    job = service.client.jobs.get(service.trained(task, []))

    for one in (MESSAGES, {"messages": MESSAGES}, "a b"):
        assert [each.text for each in job.predict(one)] == ["a b"]
    several = job.predict([MESSAGES, {"messages": MESSAGES}, "c d"], max_tokens=np.int64(1))
    assert [each.text for each in several] == ["a", "a", "c"]
    reply = job.chat("a b", tools=[{"name": "brew"}], temperature=0.5, seed=None)
    assert (reply.text, reply.finish_reason) == ("a b", "stop")
    assert service.asked[-1] == [
        {"messages": MESSAGES[1:], "tools": [{"name": "brew"}], "temperature": 0.5}
    ]


def test_a_bad_chat_fails_alone_and_a_bad_setting_fails_the_call(service):
    job = service.client.jobs.get(service.trained("chat", []))

    bad, good = job.predict_each([UNUSABLE, "a b"], max_tokens=1)
    assert (bad.message, good.text) == ("The template refuses it.", "a")
    for wrong in ({"top_p": 2}, {"temperature": float("nan")}, {"temprature": 1}):
        with pytest.raises(hubtune.Refusal) as raised:
            [*job.predict_each(["a", "b"], **wrong)]
        assert [raised.value.param] == [*wrong]


def test_a_classifier_cannot_chat_and_several_labels_have_no_one_confidence(service):
    job = service.client.jobs.get(service.trained("several_labels"))

    with pytest.raises(hubtune.Refusal, match="did not train a language model"):
        job.chat("yes")
    [found] = job.predict("yes")
    assert found.labels == ["yes"]
    assert not hasattr(found, "confidence")
