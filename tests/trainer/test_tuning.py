import re

import numpy as np
import pytest

MODELS = [
    ("image_saved_model", "images"),
    pytest.param("text_preset", "texts", marks=pytest.mark.full),
    pytest.param("text_saved_model", "texts", marks=pytest.mark.full),
    pytest.param("image_preset", "images", marks=pytest.mark.full),
]


@pytest.mark.parametrize(("model", "data"), MODELS)
def test_tuning_on_two_devices_really_tunes(trainers, forks, tiny_models, tiny_data, model, data):
    folder = getattr(tiny_models, model)
    validated = trainers.validate(
        folder,
        getattr(tiny_data, data),
        head_epochs=0,
        epochs=8,
        patience=0,
        batch_size=12,
        learning_rate=0.01,
        weight_decay=0,  # So that only gradients can move the weights.
    )
    logging = [*forks.command, "tests.trainer.in_fork:trainer_that_logs_rows"]
    run = trainers.train(validated, devices=2, export=False, command=logging)

    assert [phase.name for phase in run.resolved.phases] == ["tune"]
    before, after = forks.call("tests.trainer.in_fork:pretrained_weights", folder), run.arrays()
    moved = [name for name in before if np.abs(after[name] - before[name]).max() > 1e-4]
    assert len(moved) >= 0.8 * len(before)
    assert np.mean(run.losses[-3:]) < 0.6 * np.mean(run.losses[:3])

    passes = {"0": [], "1": []}
    for device, rows in re.findall(r"rows \S+CPU:(\d) \[(.*?)\]", run.log):
        passes[device].append(set(rows.split()))
    assert len(passes["0"]) == len(passes["1"]) == len(run.losses)
    for first, second in zip(passes["0"], passes["1"], strict=True):
        assert len(first) == len(second) == 6
        assert not first & second
