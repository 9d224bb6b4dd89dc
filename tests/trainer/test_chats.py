"""A job on chats, from its file to its replies."""

import json
import shutil

import numpy as np
import pytest

from hubtune.events import Finished, Validated
from hubtune.orders import PredictOrder, PredictRequest
from hubtune.reports import Evaluation
from hubtune.trainer.data.examples import Split
from tests.support.trainers import Run

IN_FORK = "tests.trainer.chats_in_fork"
REPLIES = {"rain": "cloud wind", "bread": "soup", "goal": "team race ball"}


def asking(*contents, **sampling):
    roles = ("user", "assistant")
    return {
        "messages": [{"role": roles[at % 2], "content": each} for at, each in enumerate(contents)],
        **sampling,
    }


def predicted(forks, folder, *requests):
    with Run(forks.command, PredictOrder()) as predictor:
        for each in requests:
            predictor.send(PredictRequest(id="1", saved_model_dir=folder, instances=each))
            predictor.read_until(lambda event: event.type == "predicted")
    return [
        each.error.message if each.error else each.predictions
        for each in predictor.events
        if each.type == "predicted"
    ]


@pytest.fixture(scope="module")
def tuned(trainers, tiny_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    rows = {
        "train": [asking(*pair) for pair in REPLIES.items()] * 30
        + [asking("sun " * 20, "snow", "rain", REPLIES["rain"])],
        "validation": [
            asking(f"{question} {question}", reply) for question, reply in REPLIES.items()
        ],
    }
    rows["train"] += [asking(f"{q} {q} {q}", reply) for q, reply in REPLIES.items()] * 30
    for name, chats in rows.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, chats)))
    validated = trainers.validate(tiny_models.hub_qwen2, folder, epochs=8, learning_rate=0.02)
    return validated, trainers.train(validated)


def test_the_report_shows_what_is_trained_and_counts_what_is_cut(tuned):
    data, declaration = tuned[0].last(Validated).data, tuned[0].resolved.declaration

    assert [each.is_trained for each in data.example] == [False, True, False]
    assert data.example[0].text.endswith("<|im_end|>\n<|im_start|>assistant\n")
    assert data.example[1].text.removesuffix("<|im_end|>") in REPLIES.values()
    assert data.truncated == {"chat": 1}
    assert (declaration.keyed, declaration.takes("messages")) == (True, True)


def test_the_evaluation_sets_the_tuned_model_beside_the_untuned(tuned):
    result, file = tuned[1].result, tuned[1].last(Finished).artifacts["evaluation.json"]
    samples = Evaluation.model_validate_json(file.read_bytes()).texts

    assert result.metrics["loss"] < result.metrics_before["loss"] / 2
    assert {each.source.split()[0]: each.prediction for each in samples} == REPLIES
    assert all(each.messages == asking(each.source)["messages"] for each in samples)
    assert all(each.untuned not in (None, each.prediction) for each in samples)


def test_replies_end_by_themselves_and_follow_their_settings(tuned, forks):
    hot = [asking("rain", temperature=2, seed=seed) for seed in range(40)]
    long = asking("sun " * 30, "snow", "goal")
    wrong = (asking("a", top_p=2), asking("a", "b"), asking("a", temprature=1), asking("a " * 99))

    usual, drawn, again, *refusals = predicted(
        forks,
        tuned[1].saved_model,
        [asking("goal"), asking("goal", max_tokens=1), "bread", long, hot[0] | {"top_p": 0}],
        hot,
        [asking("goal team rain"), *hot[::-3]],
        *([each] for each in wrong),
    )

    whole, cut, bare, shortened, narrow = usual
    assert (whole["text"], whole["finish_reason"]) == (REPLIES["goal"], "stop")
    assert (cut["finish_reason"], cut["completion_tokens"]) == ("length", 1)
    assert whole["text"].startswith(cut["text"])
    assert (bare, shortened) == ({"text": "soup"}, whole | {"truncated": True})
    assert narrow["text"] == REPLIES["rain"]
    assert len({each["text"] for each in drawn}) > 5
    assert again[1:] == drawn[::-3]
    for refusal, named in zip(
        refusals, ("`top_p`", "nothing to answer", "temprature", "`max_length`"), strict=True
    ):
        assert named in refusal


@pytest.mark.full
def test_the_download_answers_a_rendered_prompt_and_holds_its_template(
    tuned, forks, tiny_models, tmp_path
):
    folder, split = tuned[1].saved_model, Split(tuned[1].order.examples_dir / "validation")
    prompts = [{"inputs": each.decode()} for each in split.read("prompt", range(3))]

    served = forks.call("tests.trainer.in_fork:serve_named", folder, prompts)

    assert [each["text"].encode() for each in served] == split.read("target", range(3))
    saved, own = (
        each / "chat_template.jinja" for each in (folder / "assets.extra", tiny_models.hub_qwen2)
    )
    assert saved.read_text() == own.read_text()


@pytest.mark.full
def test_a_job_on_sources_samples_too_unless_its_export_is_older(
    trainers, forks, tiny_models, tiny_data, tmp_path
):
    run = trainers.train(trainers.validate(tiny_models.hub_flan, tiny_data.targets, epochs=1))
    older = shutil.copytree(run.saved_model, tmp_path / "older")
    (older / "assets.extra/hubtune.json").write_text('{"task": "text_to_text"}')
    hot = [{"source": "rain", "temperature": 1, "seed": seed} for seed in (1, 2, 1)]

    greedy, drawn, chat = predicted(
        forks, run.saved_model, ["rain", asking("rain")], hot, [asking("a", "b", "c")]
    )
    as_before, refusal = predicted(forks, older, ["rain"], hot)

    assert greedy[0]["text"] == greedy[1]["text"] == as_before[0]["text"]
    assert drawn[0] == drawn[2] != drawn[1]
    assert "one user message" in chat
    assert "takes no `temperature`" in refusal


@pytest.mark.full
def test_a_padded_batch_has_the_loss_of_its_marked_tokens(forks, tiny_models):
    ids = [[*range(7, 19)], [*range(90, 95)]]
    trained = [[at % 4 > 1 for at in range(len(row))] for row in ids]

    batched, plain = forks.call(f"{IN_FORK}:losses", tiny_models.hub_qwen2, ids, trained)

    np.testing.assert_allclose(batched, plain, rtol=1e-5)


@pytest.mark.parametrize(
    ("temperature", "top_p", "weights"),
    [(1.0, 1.0, [1, 5, 3, 1]), (0.5, 1.0, [1, 25, 9, 1]), (1.0, 0.7, [0, 5, 3, 0])],
)
def test_tokens_are_drawn_as_often_as_they_should_be(forks, temperature, top_p, weights):
    shares = forks.call(f"{IN_FORK}:shares_drawn", [0.1, 0.5, 0.3, 0.1], temperature, top_p, 4000)
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.025)


@pytest.mark.full
def test_a_model_that_cannot_chat_says_so(trainers, tiny_models, tiny_data):
    error = trainers.validate(tiny_models.hub_flan, tiny_data.chats).error
    assert (error.code, "holds chats" in error.message) == ("unsupported_task", True)


@pytest.mark.parametrize(
    ("parameters", "settings", "rank"),
    [(5e8, {}, None), (2e9, {}, 16), (2e9, {"fine_tune": True}, None), (2e9, {"lora_rank": 4}, 4)],
)
def test_a_large_model_gets_lora(tuned, forks, parameters, settings, rank):
    inspection, order = tuned[0].last(Validated).inspection, tuned[0].order
    sized = inspection | {"model": inspection["model"] | {"parameters": int(parameters)}}
    asked = order.spec.hyperparameters.model_copy(update=settings)
    changes = {
        "inspection": sized,
        "spec": order.spec.model_copy(update={"hyperparameters": asked}),
    }

    with Run(forks.command, order.model_copy(update=changes)) as run:
        run.read_until()

    assert run.resolved.lora_rank == rank


@pytest.mark.full
@pytest.mark.parametrize("name", ["qwen3", "llama3"])
def test_a_decoder_writes_the_same_with_its_cache(forks, tiny_models, name):
    folder = getattr(tiny_models, f"hub_{name}")
    cached, plain = forks.call(
        "tests.trainer.checkpoints_in_fork:written_with_and_without_a_cache", folder, 5
    )

    assert cached == plain
    assert len({*plain[0], *plain[1]}) > 2


@pytest.mark.full
def test_mixed_precision_gives_nearly_the_same(forks, tiny_models):
    mixed, exact = (
        forks.call(f"{IN_FORK}:in_precision", tiny_models.hub_qwen3, precision)
        for precision in ("mixed_bfloat16", "float32")
    )
    assert mixed == pytest.approx(exact, rel=0.02)


def test_a_generous_limit_on_replies_leaves_room_for_the_chat(forks, tiny_models):
    positions, *room = forks.call(f"{IN_FORK}:room_for_a_prompt", tiny_models.hub_qwen2)
    assert room == [positions - 4, positions // 2]
