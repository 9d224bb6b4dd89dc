import json
import math
import shutil

import pytest

from hubtune.events import Validated


def test_every_automatic_setting_is_filled_in(trainers, tiny_models, tiny_data):
    resolved = trainers.validate(tiny_models.image_saved_model, tiny_data.images).resolved

    assert (resolved.task, resolved.image_size) == ("image_classification", 16)
    features, head, tune = resolved.phases
    assert (features.name, head.name, tune.name) == ("features", "head", "tune")
    assert (head.first_step, tune.first_step) == (1, head.last_step + 1)
    assert (resolved.epochs, resolved.learning_rate) == (tune.epochs, tune.learning_rate)


def test_epochs_and_rate_describe_the_head_when_it_is_last(trainers, tiny_models, tiny_data):
    resolved = trainers.validate(
        tiny_models.text_saved_model,
        tiny_data.texts,
        fine_tune=False,
        epochs=3,
        batch_size=10,
        learning_rate=0.02,
    ).resolved

    _, head = resolved.phases
    assert (head.name, head.last_step, head.learning_rate) == ("head", 12, 0.02)


@pytest.mark.parametrize(
    ("model", "data", "rate", "margin"),
    [("text_preset", "texts", 1.2e-4, math.log(3)), ("image_saved_model", "images", 6e-5, 0)],
)
def test_a_narrow_text_model_tunes_faster_and_with_a_margin(
    trainers, tiny_models, tiny_data, model, data, rate, margin
):
    resolved = trainers.validate(getattr(tiny_models, model), getattr(tiny_data, data)).resolved
    assert (resolved.learning_rate, resolved.margin) == pytest.approx((rate, margin))


def test_cut_texts_are_reported(trainers, tiny_models, tiny_data):
    data = (
        trainers.validate(tiny_models.text_preset, tiny_data.texts, max_length=9)
        .last(Validated)
        .data
    )
    assert 0.3 < data.truncated_share < 0.9
    assert any("max_length" in warning for warning in data.warnings)


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ("frozen_image_model", "no trainable weights"),
        pytest.param("model_without_gradients", "inference only", marks=pytest.mark.full),
    ],
)
def test_a_model_that_cannot_be_tuned_trains_its_head_and_says_why(
    trainers, tiny_models, tiny_data, model, why
):
    validated = trainers.validate(getattr(tiny_models, model), tiny_data.images, epochs=5)

    assert not validated.resolved.fine_tune
    assert any(why in warning for warning in validated.last(Validated).data.warnings)
    assert trainers.train(validated, devices=2).result.metrics["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("model", "settings", "code", "param"),
    [
        ("numeric_model", {}, "unsupported_task", "model"),
        ("bert_encoder", {}, "invalid_model", "preprocessor"),
        (
            "image_saved_model",
            {"spec": {"task": "text_classification"}},
            "unsupported_task",
            "task",
        ),
        ("frozen_image_model", {"fine_tune": True}, "not_tunable", "fine_tune"),
        ("frozen_image_model", {"head_epochs": 0}, "invalid_hyperparameter", "head_epochs"),
        ("image_saved_model", {"image_size": 64}, "invalid_hyperparameter", "image_size"),
        ("image_saved_model", {"best_metric": "auc"}, "invalid_hyperparameter", "best_metric"),
        ("image_saved_model", {"class_weight": {"x": 2}}, "invalid_hyperparameter", "class_weight"),
        (
            "image_saved_model",
            {"class_weight": {"blue": 0, "green": 0, "red": 0}},
            "invalid_hyperparameter",
            "class_weight",
        ),
        ("image_saved_model", {"lora_rank": 4}, "invalid_hyperparameter", "lora_rank"),
        ("text_preset", {"max_length": 99}, "invalid_hyperparameter", "max_length"),
    ],
)
def test_a_refusal_names_the_field(trainers, tiny_models, tiny_data, model, settings, code, param):
    error = trainers.validate(getattr(tiny_models, model), tiny_data.images, **settings).error
    assert (error.code, error.param.removeprefix("hyperparameters.")) == (code, param)
    assert error.hint


def test_a_folder_that_is_no_model_is_refused(trainers, tiny_data):
    assert trainers.validate(tiny_data.images, tiny_data.images).error.code == "invalid_model"


def test_a_damaged_model_is_refused(trainers, tiny_models, tiny_data, tmp_path):
    model = shutil.copytree(tiny_models.image_saved_model, tmp_path / "model")
    shutil.rmtree(model / "variables")
    assert trainers.validate(model, tiny_data.images).error.code == "invalid_model"


@pytest.mark.parametrize("architecture", ["wav2vec2", "whisper"])
def test_an_unsupported_architecture_lists_those_supported(
    trainers, tiny_data, tmp_path, architecture
):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": architecture}))
    error = trainers.validate(tmp_path, tiny_data.texts).error
    assert error.code == "unsupported_architecture"
    assert architecture in error.message
    assert "DistilBERT" in error.hint
