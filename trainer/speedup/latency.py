"""Measure what each branch of a model costs at each width, on this CPU."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.architecture import BranchLatency, LatencyTable

from ..channel import Tick
from ..data.examples import Split
from ..exports.export import Export
from ..models.branches import KEPT, Branch, Cuttable, recorded_passes
from ..models.model import Tensors
from .timing import side_by_side

MOST_WIDTHS = 12
VECTOR_WIDTH = 16
"""A CPU takes this many floats at once, so a width between two multiples saves nothing."""
_LEAST_MILLISECONDS = 1e-4


def widths_of(total: int) -> list[int]:
    grain = VECTOR_WIDTH if total >= 4 * VECTOR_WIDTH else 1
    return [*range(0, total, grain * math.ceil(total / MOST_WIDTHS / grain)), total]


def timed_request(export: Export) -> Tensors:
    return export.request(Split(export.order.examples_dir / "validation"))


def measure_table(export: Export, tick: Tick) -> LatencyTable:
    """It leaves the export's model cut to nothing.

    Each kind of branch is timed by itself at three widths. Inside the whole model they run a little
    otherwise, so all are scaled to add up to the time that the model loses without them.
    """
    model, request = export.model, timed_request(export)
    assert isinstance(model, Cuttable)
    branches = [*model.branches]
    with recorded_passes() as passes:
        export.serve(request)
    given = model.branch_inputs(passes[0].inputs)
    kinds = [*map(_kind, branches, given)]
    trials = {
        (kind, width): _narrowed_run(branch, width, *arguments)
        for kind, (branch, arguments) in dict(
            zip(kinds, zip(branches, given, strict=True), strict=True)
        ).items()
        for width in _tried(branch.total)
    }
    uncut, _variables_of_uncut = _traced(export.serve, request), model.kept
    model.cut({KEPT + each.name: np.zeros((each.depth, each.total)) for each in branches})
    empty, idle = _traced(export.serve, request), _traced(tf.identity, tf.zeros([1]))

    whole, fixed, call, *times = side_by_side([uncut, empty, idle, *trials.values()], tick)
    took = dict(zip(trials, np.subtract(times, call), strict=True))
    lines = [
        _line(branch.total, [took[kind, width] for width in _tried(branch.total)])
        for kind, branch in zip(kinds, branches, strict=True)
    ]
    scale = max(whole - fixed, _LEAST_MILLISECONDS) / sum(line[-1] for line in lines)
    return LatencyTable(
        batch_size=len(next(iter(request.values()))),
        fixed_milliseconds=fixed,
        branches=[
            BranchLatency(
                block=branch.block,
                units=branch.units,
                total=branch.total,
                widths=widths_of(branch.total),
                milliseconds=[float(f"{each:.5g}") for each in scale * line],
            )
            for branch, line in zip(branches, lines, strict=True)
        ],
    )


def _kind(branch: Branch, arguments: tuple[Any, ...]) -> Hashable:
    shapes = (tuple(each.shape) for layer in branch.layers for each in layer.weights)
    return tuple(arguments[0].shape), *shapes


def _tried(total: int) -> list[int]:
    widths = widths_of(total)
    return [widths[1], widths[len(widths) // 2], total]


def _narrowed_run(branch: Branch, width: int, inputs: Any, *context: Any) -> Callable[[], Any]:
    narrowed = branch.narrowed(np.tile(np.arange(width), (branch.depth, 1))).as_exported()
    return _traced(lambda each: narrowed(each, *context), inputs, any_size=False)


def _traced(
    function: Callable[[Any], Any], inputs: Any, *, any_size: bool = True
) -> Callable[[], Any]:
    def spec(tensor: tf.Tensor) -> tf.TensorSpec:
        return tf.TensorSpec([None, *tensor.shape[1:]] if any_size else tensor.shape, tensor.dtype)

    signature = [tf.nest.map_structure(spec, inputs)]
    traced = tf.function(lambda each: function(each), signature, autograph=False)
    traced.get_concrete_function()
    return partial(traced, inputs)


def _line(total: int, times: list[float]) -> NDArray[np.float64]:
    """Milliseconds at each width: a cost for being there at all, and one for each unit."""
    tried, widths = np.array(_tried(total)), np.array(widths_of(total))
    full = max(times[-1], _LEAST_MILLISECONDS)
    spared = total - tried
    # Through the full width's time, which is the surest, with noise kept from tilting it over.
    slope = (spared @ (full - np.array(times))) / max(spared @ spared, 1)
    slope = np.clip(slope, 0.1 * full / total, full / total)
    return np.where(widths, full - slope * (total - widths), 0.0)
