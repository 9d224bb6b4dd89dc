"""What the training loop asks of a task."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import tensorflow as tf
from numpy.typing import NDArray

from hubtune.reports import Phase, Replicates

from ..weights import Arrays, Weight
from .batches import Rows, Share

Batch = dict[str, Any]
"""Arrays or tensors with one row for each example."""


class Estimate(NamedTuple):
    value: float
    error: float
    """Its standard error, from the choice of validation examples."""


class Validation(NamedTuple):
    metrics: dict[str, float]
    """`loss` is among them."""
    score: Estimate | None = None
    """With `loss`, what a `selection` other than `best` goes by. Higher is better."""
    loss: Estimate | None = None
    replicates: Callable[[], Replicates] | None = None
    """Few validations need them, so they are made when asked for."""


class Feed(Protocol):
    """One split, as batches."""

    @property
    def signature(self) -> dict[str, tf.TensorSpec]: ...

    @property
    def lengths(self) -> Rows | None:
        """Each example's width, where batching similar ones saves padding."""

    def __len__(self) -> int: ...

    def load(self, share: Share) -> Batch: ...


class Objective(Protocol):
    """What one phase trains."""

    @property
    def weights(self) -> Sequence[Weight]: ...

    @property
    def train(self) -> Feed: ...

    def loss(self, batch: Batch, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The loss summed over the real rows, and the count whose global sum will divide it."""

    def regularization_losses(self) -> list[tf.Tensor]: ...

    def validate(self) -> Validation:
        """Of the current weights."""


class RowObjective(Objective, Protocol):
    def losses(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """What `loss` sums, for each row."""


class Learner(Protocol):
    """A task's model on its devices."""

    @property
    def fixed(self) -> Sequence[Weight]:
        """Those that are set from the data before the first step, and not trained."""

    def write(self, arrays: Arrays) -> None:
        """Assign the weights that `arrays` names."""

    def objective(self, phase: Phase, *, fresh: bool) -> Objective:
        """Get ready for a phase that takes steps. `fresh` says that no step has been taken."""


@runtime_checkable
class Taught(Protocol):
    """A learner with the phases `search` and `recover`."""

    def learn_from(self, teacher: Arrays) -> None:
        """Take the best weights from before those phases."""


Outputs = NDArray[Any]
