"""Which task runs, and what it refuses for not having declared it."""

import pytest


@pytest.mark.parametrize(
    ("model", "data", "name", "value"),
    [
        ("hub_bert", "texts", "max_target_length", 8),
        pytest.param("hub_bert", "texts", "image_size", 32, marks=pytest.mark.full),
        pytest.param("hub_bert", "texts", "flips", True, marks=pytest.mark.full),
        ("image_saved_model", "images", "max_length", 8),
        pytest.param("hub_flan", "targets", "augment", True, marks=pytest.mark.full),
        ("hub_flan", "targets", "dropout", 0.3),
        pytest.param("hub_flan", "targets", "class_weight", "balanced", marks=pytest.mark.full),
        ("pyramid_preset", "boxes", "max_length", 8),
        pytest.param("pyramid_preset", "boxes", "margin", 1, marks=pytest.mark.full),
    ],
)
def test_a_setting_that_the_task_does_not_use_is_refused(
    trainers, tiny_models, tiny_data, model, data, name, value
):
    run = trainers.validate(getattr(tiny_models, model), getattr(tiny_data, data), **{name: value})

    assert (run.error.code, run.error.param) == (
        "invalid_hyperparameter",
        f"hyperparameters.{name}",
    )
    assert f"has no use for `{name}`" in run.error.message


def test_what_the_task_lacks_may_be_switched_off(trainers, tiny_models, tiny_data):
    run = trainers.validate(tiny_models.hub_flan, tiny_data.targets, augment=False, dropout=0)

    assert (run.resolved.augment, run.resolved.dropout) == (False, 0)


@pytest.mark.parametrize(
    ("model", "data", "role"),
    [
        ("hub_flan", "targets", "label"),
        pytest.param("hub_bert", "texts", "image", marks=pytest.mark.full),
        pytest.param("image_saved_model", "images", "text", marks=pytest.mark.full),
        ("pyramid_preset", "boxes", "image"),
    ],
)
def test_a_column_role_that_the_task_lacks_is_refused(
    trainers, tiny_models, tiny_data, model, data, role
):
    spec = {"columns": {role: "title"}}
    error = trainers.validate(
        getattr(tiny_models, model), getattr(tiny_data, data), spec=spec
    ).error

    assert (error.code, error.param) == ("invalid_columns", f"columns.{role}")


def test_pairs_of_texts_are_declared_as_two_inputs(trainers, tiny_models, tmp_path):
    rows = (f"rain {n},snow {n},{'ab'[n % 2]}\n" for n in range(20))
    (table := tmp_path / "pairs.csv").write_text("".join(["one,other,label\n", *rows]))
    spec = {"columns": {"text": "one", "text_pair": "other"}}

    declared = trainers.validate(tiny_models.hub_bert, table, spec=spec).resolved.declaration

    assert [each.name for each in declared.inputs] == ["text", "text_pair"]


def test_a_frozen_detector_mirrors_images_when_asked(trainers, tiny_models, tiny_data):
    run = trainers.validate(
        tiny_models.pyramid_preset, tiny_data.boxes, fine_tune=False, flips=True
    )

    assert (run.resolved.augment, run.resolved.flips) == (True, True)
