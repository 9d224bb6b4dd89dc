import numpy as np
import pytest

from hubtune.errors import ErrorCode
from hubtune.events import Validated

BESIDE_A_SESSION = "tests.trainer.formats_in_fork:beside_a_session"
PENALTY = 0.01
IMAGE_WEIGHTS = ["conv/weights", "norm/gamma", "norm/beta", "dense/weights"]
TABLE = ["embeddings/part_0", "embeddings/part_1"]


@pytest.mark.parametrize(
    ("model", "tags", "signature", "tuned", "penalised"),
    [
        (
            "tf1_elmo",
            [],
            "default",
            ["aggregation/weights", "aggregation/scaling", *TABLE, "projection"],
            ["projection"],
        ),
        ("tf1_image_module", [], "image_feature_vector", IMAGE_WEIGHTS, ["conv/weights"]),
        pytest.param(
            "tf1_rare_text_module",
            [],
            "default",
            ["embeddings", "dense"],
            [],
            marks=pytest.mark.full,
        ),
        pytest.param("tf1_embedding", [], "default", TABLE, [], marks=pytest.mark.full),
        pytest.param(
            "tf1_saved_model",
            ["serve"],
            "serving_default",
            IMAGE_WEIGHTS,
            [],
            marks=pytest.mark.full,
        ),
    ],
)
def test_outputs_and_gradients_are_the_original_graphs(
    forks, tiny_models, model, tags, signature, tuned, penalised
):
    found = forks.call(BESIDE_A_SESSION, getattr(tiny_models, model), tags, signature)

    assert set(found["weights"]) == {f"backbone/{name}" for name in tuned}
    assert found["smallest"] > 1e-3
    assert found["errors"] == pytest.approx(dict.fromkeys(found["errors"], 0), abs=1e-5)
    expected = [PENALTY * found["weights"][f"backbone/{name}"] for name in penalised]
    assert found["penalties"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.full
@pytest.mark.parametrize(("model", "data"), [("tf1_elmo", "texts"), ("tf1_image_module", "images")])
def test_one_and_two_devices_give_the_same_weights(trainers, tiny_models, tiny_data, model, data):
    validated = trainers.validate(
        getattr(tiny_models, model),
        getattr(tiny_data, data),
        head_epochs=1,
        epochs=2,
        batch_size=7,
        optimizer="sgd",
        learning_rate=0.05,
        ema_decay=0.9,
    )

    one = trainers.train(validated, export=False).arrays()
    two = trainers.train(validated, export=False, devices=2, changes={"accumulation_steps": 2})

    assert any(name.startswith("backbone/") for name in one)
    for name, value in two.arrays().items():
        np.testing.assert_allclose(value, one[name], atol=1e-5, rtol=0, err_msg=name)
    if data == "images":
        assert validated.resolved.image_size == 16  # From the module's attachment.
    else:
        [warning] = [w for w in validated.last(Validated).data.warnings if "frozen" in w]
        assert warning.endswith("stay frozen: bilm/bias, bilm/char_embed, bilm/kernel.")


def test_a_module_of_numbers_fits_no_task(trainers, tiny_models, tiny_data):
    error = trainers.validate(tiny_models.tf1_numeric_module, tiny_data.texts).error

    assert error.code == ErrorCode.UNSUPPORTED_TASK
    assert "it takes float32 values of shape (None,), not images or text" in error.message
