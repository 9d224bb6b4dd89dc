"""Which gates a model's branches use. Replicas trace in threads, so each has its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import tensorflow as tf

from ..models.branches import Branch, Gates

_in_use: ContextVar[Sequence[Gates] | None] = ContextVar("gates", default=None)


@contextmanager
def gates_in_use(gates: Sequence[Gates]) -> Iterator[None]:
    token = _in_use.set(gates)
    try:
        yield
    finally:
        _in_use.reset(token)


def add_gates(branches: Sequence[Branch], masks: Sequence[tf.Variable]) -> None:
    """Outside `gates_in_use`, the masks are the gates."""

    def gates(number: int) -> Gates:
        if given := _in_use.get():
            return given[number]
        return Gates(masks[number][None], tf.reduce_max(masks[number])[None])

    for number, branch in enumerate(branches):
        branch.gate_with(partial(gates, number))
