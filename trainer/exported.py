"""The SavedModel that a job leaves: how it is written, and how it is read back."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow_text  # noqa: F401  Registers the operations of tokenizers in a graph.
from numpy.typing import NDArray
from pydantic import BaseModel

# TensorFlow leaves this folder of a SavedModel to its author.
EXTRA = Path("assets.extra")
_ABOUT = EXTRA / "hubtune.json"


class About(BaseModel):
    task: str
    classes: list[str] = []
    pairs: bool = False
    """`inputs` has two columns: a text and its pair."""
    samples: bool = False
    """It has `write`, which a language model from the first release lacks."""
    chat_length: int | None = None
    """`inputs` are chats as the template beside this file renders them, of up to so many tokens."""


def save_model(
    kept: Iterable[Any],
    serve: Callable[[Any], dict[str, tf.Tensor]],
    about: About,
    folder: Path,
    inputs: dict[str, tf.TensorSpec] | None = None,
    **attributes: Any,
) -> None:
    """`kept` is every variable, table and asset that `serve` and the `attributes` use.

    `serve` takes the named `inputs` as a dictionary, or else one tensor of strings.
    """
    root = tf.__internal__.tracking.AutoTrackable()
    for name, value in ({"kept": [*kept]} | attributes).items():
        setattr(root, name, value)
    one = tf.TensorSpec([None, 2] if about.pairs else [None], tf.string, name="inputs")
    signature = tf.function(serve, input_signature=[inputs or one], autograph=False)
    tf.saved_model.save(root, str(folder), signatures={"serving_default": signature})
    (folder / _ABOUT).parent.mkdir(exist_ok=True)
    (folder / _ABOUT).write_text(about.model_dump_json(), "utf-8")


class ExportedModel:
    def __init__(self, folder: Path, device: str = "CPU:0") -> None:
        """On the CPU by default, as in `hubtune train` a GPU still holds the trained model."""
        self.extra, self._device = folder / EXTRA, device
        self.about = About.model_validate_json((folder / _ABOUT).read_bytes())
        with tf.device(device):
            self._loaded = tf.saved_model.load(str(folder))

    def __call__(self, inputs: Sequence[Any]) -> dict[str, NDArray[Any]]:
        with tf.device("CPU:0"):
            return self.serve({"inputs": tf.constant(inputs, tf.string)})

    def serve(self, inputs: dict[str, tf.Tensor]) -> dict[str, NDArray[Any]]:
        with tf.device(self._device):
            outputs = self._loaded.signatures["serving_default"](**inputs)
        return {name: value.numpy() for name, value in outputs.items()}

    def traced(self, inputs: dict[str, tf.Tensor]) -> Any:
        """What `serve` gives, then the windows and logits that a labeller made it from."""
        with tf.device("CPU:0"):
            return self._loaded.traced(inputs)

    def write(self, *inputs: tf.Tensor) -> dict[str, NDArray[Any]]:
        """A language model's texts, with settings for each row."""
        with tf.device(self._device):
            return {name: value.numpy() for name, value in self._loaded.write(*inputs).items()}

    def losses(self, *inputs: Any) -> NDArray[Any]:
        """Each example's summed loss and its count, for a task whose answers do not tell it."""
        with tf.device("CPU:0"):
            return self._loaded.losses(*map(tf.constant, inputs)).numpy()  # type: ignore[no-any-return]
