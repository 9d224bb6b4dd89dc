"""The device count changes the speed, not the training.

SGD is used where weights are compared, because Adam hides a gradient that is scaled wrongly.
"""

import functools
import json

import numpy as np
import pytest
from safetensors import safe_open

from hubtune.events import Checkpointed

full = functools.partial(pytest.param, marks=pytest.mark.full)

# 36 examples in batches of 7: the last has one row, so most replicas and passes have no real one.
EVERYTHING_ON = {
    "epochs": 2,
    "batch_size": 7,
    "optimizer": "sgd",
    "learning_rate": 0.05,
    "weight_decay": 0.1,
    "clip_norm": 2,
    "ema_decay": 0.9,
}


def fixed_at(precision):
    return {"precision": precision, "precision_follows_gpus": False}


TOPOLOGIES = {
    "1 device": {},
    "1 device, accumulating": {"changes": {"accumulation_steps": 3}},
    "2 devices": {"devices": 2, "changes": {"accumulation_steps": 2}},
    "3 devices": {"devices": 3, "changes": {"accumulation_steps": 2}},
    "2 hosts": {"members": 2, "changes": {"accumulation_steps": 2}},
    # A SavedModel's graph stays float32, so this isolates the scaling, which must then be exact.
    "2 devices, scaling the loss": {"devices": 2, "changes": fixed_at("mixed_float16")},
    "2 hosts of 2 devices": {"members": 2, "devices": 2},
}
CLASSES = {"images": ("blue", "green", "red"), "texts": ("food", "sport", "weather")}


def data_for(model):
    return "images" if model.startswith("image") else "texts"


def assert_close(actual, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=1e-5, rtol=0, err_msg=name)


@pytest.fixture(scope="module")
def referenced(trainers, forks, tiny_models, tiny_data):
    @functools.cache
    def make(model, optimizer):
        validated = trainers.validate(
            getattr(tiny_models, model),
            getattr(tiny_data, data_for(model)),
            **EVERYTHING_ON
            | {"optimizer": optimizer}
            | {"adamw": {"learning_rate": 0.003}}.get(optimizer, {}),
            head_epochs=0,
            dropout=0,
            margin=0.2,
            augment=False,
            class_weight=dict(zip(CLASSES[data_for(model)], (0.5, 1, 2), strict=True)),
        )
        order, resolved = validated.order, validated.resolved.model_dump()
        reference = forks.call(
            "tests.trainer.reference:train", order.inputs.model, order.examples_dir, resolved
        )
        assert 0 < reference["clipped_steps"] < len(reference["losses"])
        return validated, reference

    return make


@pytest.mark.parametrize(
    ("model", "optimizer", "topology"),
    [
        *(
            ("text_saved_model", "sgd", name)
            for name in ("1 device", "2 devices", "3 devices", "2 hosts")
        ),
        ("text_saved_model", "sgd", "2 devices, scaling the loss"),
        ("text_saved_model", "adamw", "2 devices"),
        full("text_saved_model", "sgd", "1 device, accumulating"),
        full("text_saved_model", "sgd", "2 hosts of 2 devices"),
        *(full("image_saved_model", "sgd", name) for name in TOPOLOGIES),
        full("image_saved_model", "adamw", "2 hosts"),
    ],
)
def test_training_matches_a_dense_single_device_reference(
    trainers, referenced, model, optimizer, topology
):
    validated, reference = referenced(model, optimizer)

    run = trainers.train(validated, export=False, **TOPOLOGIES[topology])

    assert_close(run.arrays(), reference["weights"])
    assert_close(run.arrays("optimizer/average/"), reference["averages"])
    assert run.losses == pytest.approx(reference["losses"], abs=1e-5)


@pytest.fixture(scope="module")
def on_one_device(trainers, tiny_models, tiny_data):
    @functools.cache
    def make(model):
        validated = trainers.validate(
            getattr(tiny_models, model),
            getattr(tiny_data, data_for(model)),
            **EVERYTHING_ON,
            head_epochs=1,
            dropout=0.2,
        )
        return validated, trainers.train(validated, export=False)

    return make


@pytest.mark.parametrize(
    ("model", "topology"),
    [
        ("text_preset", "3 devices"),
        ("image_saved_model", "2 hosts"),
        full("text_preset", "2 devices"),
        full("text_preset", "2 hosts"),
        *(full("image_preset", name) for name in ("2 devices", "3 devices", "2 hosts")),
    ],
)
def test_dropout_and_augmentation_do_not_depend_on_the_devices(
    trainers, on_one_device, model, topology
):
    validated, expected = on_one_device(model)

    run = trainers.train(validated, export=False, **TOPOLOGIES[topology])

    assert_close(run.arrays(), expected.arrays())
    assert run.losses == pytest.approx(expected.losses, abs=1e-5)
    for name in ("loss", "accuracy"):
        scores = dict(run.series("validation", name))
        assert scores == pytest.approx(dict(expected.series("validation", name)), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "optimizer", "passes", "devices"),
    [
        ("hub_bert", "sgd", 1, 1),
        full("hub_bert", "adamw", 2, 1),
        full("hub_bert", "adamw", 1, 3),
        full("image_preset", "sgd", 2, 1),
    ],
)
def test_lanes_and_compiled_updates_change_nothing(
    trainers, tiny_models, tiny_data, model, optimizer, passes, devices
):
    settings = {"batch_size": 35, "optimizer": optimizer, "accumulation_steps": passes}
    settings |= {"learning_rate": 0.0001} if optimizer == "adamw" else {}
    data = getattr(tiny_data, data_for(model))
    validated = trainers.validate(
        getattr(tiny_models, model), data, **EVERYTHING_ON | settings, head_epochs=0, dropout=0.2
    )
    function = "tests.trainer.fast_path_in_fork:trainer_on_two_cores_compiling_every_update"
    command = [*trainers.command, function, "[]"]

    run = trainers.train(validated, export=False, command=command, devices=devices)
    expected = trainers.train(validated, export=False, devices=2)

    assert ("half of a batch" in run.log) == (devices == 1)
    assert_close(run.arrays(), expected.arrays())
    assert run.losses == pytest.approx(expected.losses, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "without"),
    [("text_preset", {"dropout": 0}), ("image_saved_model", {"augment": False})],
)
def test_dropout_and_augmentation_were_really_on(trainers, on_one_device, model, without):
    validated, expected = on_one_device(model)
    run = trainers.train(validated, export=False, changes=without)
    assert run.losses != pytest.approx(expected.losses, abs=1e-3)


@pytest.mark.parametrize(
    ("precision", "topology"),
    [
        ("mixed_float16", "2 devices"),
        full("mixed_float16", "2 hosts"),
        full("mixed_bfloat16", "2 devices"),
    ],
)
def test_mixed_precision_follows_float32(trainers, on_one_device, precision, topology):
    validated, expected = on_one_device("text_preset")
    where = TOPOLOGIES[topology]

    run = trainers.train(validated, **where | {"changes": where["changes"] | fixed_at(precision)})

    assert run.losses != pytest.approx(expected.losses, abs=2e-5)  # More than float32 rounding.
    assert run.losses == pytest.approx(expected.losses, abs=0.25)
    assert all(value.dtype == np.float32 for value in run.arrays().values())
    assert np.isfinite(run.result.metrics["loss"])


@pytest.mark.full
def test_an_overflow_skips_the_update_and_lowers_the_scale(trainers, on_one_device):
    validated, _ = on_one_device("text_preset")
    start = 2.0**22
    command = [*trainers.command, "tests.trainer.in_fork:trainer_with_loss_scale", f"[{start}]"]

    run = trainers.train(
        validated, devices=2, export=False, command=command, changes=fixed_at("mixed_float16")
    )

    with safe_open(run.last(Checkpointed).path, "numpy") as file:
        assert json.loads(file.metadata()["state"])["loss_scale"]["value"] < start
    assert len(run.losses) == validated.resolved.phases[-1].last_step
    assert all(np.isfinite(value).all() for value in run.arrays().values())
