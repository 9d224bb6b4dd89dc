"""A named array of the model, whichever devices hold it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    """The same under every strategy, so a checkpoint moves between them."""
    parts: Sequence[tf.Variable]
    """One variable, or the blocks of rows of a sharded one."""
    rate_factor: float = 1
    """On the learning rate: new layers must move faster than pretrained ones."""

    @property
    def size(self) -> int:
        return sum(int(part.shape.num_elements()) for part in self.parts)

    @property
    def decays(self) -> bool:
        """Biases and norms do not. Attention layers have biases of rank 2."""
        return self.parts[0].shape.rank > 1 and "bias" not in self.name.rsplit("/", 1)[-1].lower()

    def read(self) -> NDArray[Any]:
        blocks = [np.array(part.numpy(), order="C") for part in self.parts]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def write(self, value: NDArray[Any]) -> None:
        edges = np.cumsum([part.shape[0] for part in self.parts[:-1]], dtype=int)
        blocks = np.split(value, edges) if len(edges) else [value]
        for part, block in zip(self.parts, blocks, strict=True):
            part.assign(block)


def small_kernel(width: int, logits: int, random: np.random.Generator) -> NDArray[np.float64]:
    """For a new head. From zeros, the encoder would get no gradient at first."""
    return random.normal(0, 0.3 / np.sqrt(width), (width, logits))


def read_weights(weights: Iterable[Weight]) -> Arrays:
    return {weight.name: weight.read() for weight in weights}


def write_weights(weights: Iterable[Weight], values: Mapping[str, NDArray[Any]]) -> None:
    """Assign the weights that `values` names. The others keep their pretrained values."""
    by_name = {weight.name: weight for weight in weights}
    for name, value in values.items():
        by_name[name].write(value)


def variables_of(weights: Iterable[Weight]) -> list[tf.Variable]:
    return [part for weight in weights for part in weight.parts]
