"""The formats that `exports` may ask for. Each is checked against the SavedModel, or left out."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.orders import TrainOrder
from hubtune.reports import Resolved
from hubtune.spec import ExportName

from ..exported import ExportedModel
from ..failures import summary_of
from . import keras_file, tflite
from .portable import Portable

log = logging.getLogger(__name__)


class Format(Protocol):
    @property
    def FILE(self) -> str: ...  # noqa: N802

    @property
    def TOLERANCE(self) -> float:  # noqa: N802
        """How far its probabilities may be from the SavedModel's."""

    def unfit_because(self, resolved: Resolved) -> str | None: ...

    def write(self, model: Portable, path: Path) -> None: ...

    def run(self, path: Path, model: Portable, inputs: list[Any]) -> NDArray[np.float32]:
        """Load the file afresh, and score raw texts or image files as a user would."""


FORMATS: dict[ExportName, Format] = {"keras": keras_file, "tflite": tflite}


def unfit_warnings(asked: Iterable[ExportName], resolved: Resolved) -> Iterator[str]:
    """What is known before training."""
    for name, each in _chosen(asked):
        if why := _unfit_because(each, resolved):
            yield _left_out(name, why)


def convert(
    order: TrainOrder, model: Portable | None, saved: ExportedModel, report: Callable[[str], None]
) -> tuple[list[Path], list[str]]:
    """The files that passed their check, and a warning for each that did not."""
    files, warnings = [], []
    for name, each in _chosen(order.exports):
        report(f"Exporting {each.FILE}")
        path = order.work_dir / each.FILE
        why = _unfit_because(each, order.resolved)
        if model and not why:
            why = _write_and_check(each, model, saved, path)
        if why:
            warnings.append(_left_out(name, why))
        else:
            files.append(path)
    return files, warnings


def _unfit_because(each: Format, resolved: Resolved) -> str | None:
    if not resolved.task.endswith("classification"):
        return "it is for classifiers only"
    return each.unfit_because(resolved)


def _write_and_check(each: Format, model: Portable, saved: ExportedModel, path: Path) -> str | None:
    samples = model.samples()
    try:
        with tf.device("CPU:0"):
            each.write(model, path)
            gap = np.abs(each.run(path, model, samples) - saved(samples)["scores"]).max()
    except Exception as error:
        log.warning("%s could not be made.", each.FILE, exc_info=True)
        return f"it failed ({summary_of(error)})"
    log.info("%s is within %.1e of the SavedModel.", each.FILE, gap)
    if gap <= each.TOLERANCE:  # This way round, NaN fails too.
        return None
    return f"its probabilities are {gap:.1e} from the SavedModel's, more than {each.TOLERANCE:g}"


def _chosen(asked: Iterable[ExportName]) -> list[tuple[ExportName, Format]]:
    wanted = set(asked)
    return [(name, each) for name, each in FORMATS.items() if name in wanted]


def _left_out(name: str, why: str) -> str:
    return f"The {name} export is left out: {why}."
