"""The residual branches of a convolutional network, found in its Keras graph."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
from keras.src.ops import numpy as numpy_operations

from ...patches import replace_call
from ..branches import Branch, Gates, Units, sliced
from ..folding import fold_batch_norms

_ADDITIONS = (keras.layers.Add, numpy_operations.Add)
_BY_CHANNEL = {"BatchNormalization", "ZeroPadding2D", "Activation", "ReLU", "Relu", "Gelu", "Silu"}
"""Operations that treat each channel by itself."""


def _is_convolution(step: Any) -> bool:
    return type(step) is keras.layers.Conv2D and step.groups == 1


class Residual(Branch):
    """Two or more convolutions in a row. Its units are the channels between them."""

    units = "channels"

    def __init__(self, block: int, steps: Sequence[Any], source: Any, addition: Any) -> None:
        self.block, self.steps, self.source, self.addition = block, steps, source, addition
        self._convolutions = [at for at, step in enumerate(steps) if _is_convolution(step)]
        self.depth = len(self._convolutions) - 1
        self.total = steps[self._convolutions[0]].filters

    @property
    def is_cuttable(self) -> bool:
        first, last = self._convolutions[0], self._convolutions[-1]
        return isinstance(self.steps[-1], keras.Layer) and all(
            step.filters == self.total
            if _is_convolution(step)
            else type(step).__name__ in _BY_CHANNEL
            for step in self.steps[first:last]
        )

    @property
    def layers(self) -> Sequence[keras.Layer]:
        return [step for step in self.steps if isinstance(step, keras.Layer)]

    def narrowed(self, kept: Units) -> Self:
        steps, channels, later = [], None, iter(kept)
        for step in self.steps:
            if _is_convolution(step):
                step, channels = sliced(step, channels, writes := next(later, None)), writes
            elif getattr(step, "weights", None):
                step = sliced(step, channels, channels)
            else:
                step = type(step).from_config(step.get_config())
            steps.append(step)
        return type(self)(self.block, steps, self.source, self.addition)

    def __call__(self, maps: Any, *_: Any) -> Any:
        for step in self.steps:
            maps = step(maps)
        return maps

    def as_exported(self) -> Callable[..., Any]:
        maps = keras.Input(batch_shape=self.source.shape)
        fold_batch_norms(model := keras.Model(maps, self(maps)))
        return lambda inputs: model(inputs)

    def gate_with(self, gates: Callable[[], Gates]) -> None:
        super().gate_with(gates)
        for number, at in enumerate(self._convolutions[1:]):
            layer = self.steps[at]
            replace_call(
                layer, lambda maps, call=layer.call, n=number: call(self._gate_units(maps, n))
            )
        last = self.steps[-1].call
        replace_call(self.steps[-1], lambda maps, **named: self._gate_whole(last(maps, **named)))


def _run_up_to(tensor: Any) -> tuple[list[Any], Any]:
    """The operations that lead straight to a tensor, and the fork that they start from."""
    steps: list[Any] = []
    while True:
        step, number, _ = tensor._keras_history
        inputs = step._inbound_nodes[number].input_tensors
        if len(step._outbound_nodes) > 1 or len(inputs) != 1:
            return steps, tensor
        steps, tensor = [step, *steps], inputs[0]


def find_branches(model: keras.Model) -> list[Residual]:
    found: list[Residual] = []
    for addition in model.operations:
        summed = addition._inbound_nodes[0].input_tensors if type(addition) in _ADDITIONS else ()
        if len(summed) != 2:
            continue
        (_, fork), (steps, source) = sorted(map(_run_up_to, summed), key=lambda run: len(run[0]))
        if source is fork and sum(map(_is_convolution, steps)) > 1:
            branch = Residual(len(found), steps, source, addition)
            found += [branch] * branch.is_cuttable
    return found


def rebuilt(
    model: keras.Model, branches: Sequence[Residual], narrowed: Sequence[Branch | None]
) -> keras.Model:
    """The layers outside the branches are shared with `model`."""
    skipped = {id(step) for branch in branches for step in branch.steps[1:]}
    starts = {id(old.steps[0]): new for old, new in zip(branches, narrowed, strict=True)}
    lone = {id(old.addition) for old, new in zip(branches, narrowed, strict=True) if not new}
    nothing = keras.KerasTensor(())

    def call(step: Any, *arguments: Any, **named: Any) -> Any:
        if id(step) in starts:
            return new(arguments[0]) if (new := starts[id(step)]) else nothing
        if id(step) in skipped:
            return arguments[0]
        if id(step) in lone:
            return next(each for each in keras.tree.flatten(arguments) if each is not nothing)
        return step(*arguments, **named)

    cut = keras.models.clone_model(model, clone_function=lambda step: step, call_function=call)
    fold_batch_norms(cut)
    return cut
