import re

import numpy as np
import pytest

from hubtune.events import Checkpointed

SETTINGS = {
    "head_epochs": 0,
    "epochs": 12,
    "patience": 0,
    "batch_size": 7,
    "accumulation_steps": 2,
    "clip_norm": 2,
    "ema_decay": 0.9,
    "class_weight": "balanced",
    "checkpoint_every_steps": 30,
}
SERVERS = {"strategy": "parameter_server", "members": 2}


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("text_saved_model", {"learning_rate": 0.03}),
        pytest.param(
            "text_saved_model", {"optimizer": "sgd", "learning_rate": 0.03}, marks=pytest.mark.full
        ),
        pytest.param(
            "text_preset",
            {"precision": "mixed_float16", "learning_rate": 0.01},
            marks=pytest.mark.full,
        ),
    ],
)
def test_an_embedding_trains_on_two_servers(trainers, tiny_models, tiny_data, model, settings):
    validated = trainers.validate(
        getattr(tiny_models, model), tiny_data.texts, **SETTINGS, **settings
    )

    run = trainers.train(validated, **SERVERS)

    [places] = re.findall("Variables by device: (.*)", run.log)
    assert set(re.findall(r"/job:(\w+)/replica:0/task:(\d)", places)) == {("ps", "0"), ("ps", "1")}
    assert run.resolved.topology.parameter_servers == 2
    assert [step for step, _ in run.series()] == list(range(1, 73))
    assert np.mean(run.losses[-12:]) < 0.5 * np.mean(run.losses[:12])
    assert run.result.metrics["accuracy"] > 0.7


@pytest.mark.full
def test_a_checkpoint_moves_from_servers_to_mirrored_devices(trainers, tiny_models, tiny_data):
    validated = trainers.validate(
        tiny_models.text_preset, tiny_data.texts, **SETTINGS, learning_rate=0.01
    )
    sharded = trainers.train(validated, export=False, **SERVERS)
    [path] = [event.path for event in sharded.all(Checkpointed) if event.step == 60]

    mirrored = trainers.train(validated, export=False, devices=2, checkpoint=path)

    assert mirrored.losses == pytest.approx(sharded.losses[60:], abs=0.05)
