"""The formats that `exports` may ask for. Each is checked against the SavedModel, or left out."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from hubtune.reports import Resolved
from hubtune.spec import ExportName

from ..channel import Report
from ..data.examples import Split
from ..exported import ExportedModel
from ..failures import summary_of
from . import keras_file, tflite
from .export import Export

log = logging.getLogger(__name__)


class Format(Protocol):
    @property
    def FILE(self) -> str: ...  # noqa: N802

    def tolerance(self, resolved: Resolved) -> float:
        """How far its outputs may be from the SavedModel's."""

    def unfit_because(self, resolved: Resolved) -> str | None: ...

    def write(self, export: Export, path: Path) -> None: ...

    def run(self, path: Path, export: Export, inputs: list[Any]) -> dict[str, NDArray[Any]]:
        """Load the file afresh, and give its outputs for raw texts or image files, by name."""


FORMATS: dict[ExportName, Format] = {"keras": keras_file, "tflite": tflite}


def unfit_warnings(asked: Iterable[ExportName], resolved: Resolved) -> Iterator[str]:
    """What is known before training."""
    for name, _ in _chosen(asked):
        if why := _unfit_because(name, resolved):
            yield _left_out(name, why)


def convert(export: Export, saved: ExportedModel, report: Report) -> tuple[list[Path], list[str]]:
    """The files that passed their check, and a warning for each that did not."""
    order, files, warnings = export.order, [], []
    for name, each in _chosen(order.exports):
        report(f"Exporting {each.FILE}")
        path = order.work_dir / each.FILE
        if why := _unfit_because(name, order.resolved) or _write_checked(each, export, saved, path):
            warnings.append(_left_out(name, why))
        else:
            files.append(path)
    return files, warnings


def _unfit_because(name: ExportName, resolved: Resolved) -> str | None:
    if name not in (offered := resolved.declaration.exports):
        return f"{resolved.task} is exported only as {' or '.join(offered)}"
    return FORMATS[name].unfit_because(resolved)


def _write_checked(each: Format, export: Export, saved: ExportedModel, path: Path) -> str | None:
    samples = export.samples(Split(export.order.examples_dir / "validation"))
    try:
        with tf.device("CPU:0"):
            each.write(export, path)
            found, expected = each.run(path, export, samples), saved(samples)
        gap = np.max([np.abs(found[name] - expected[name]).max() for name in found])
    except Exception as error:
        log.warning("%s could not be made.", each.FILE, exc_info=True)
        return f"it failed ({summary_of(error)})"
    log.info("%s is within %.1e of the SavedModel.", each.FILE, gap)
    limit = each.tolerance(export.order.resolved) * export.output_range
    if gap <= limit:  # This way round, NaN fails too.
        return None
    return f"its outputs are {gap:.1e} from the SavedModel's, more than {limit:g}"


def _chosen(asked: Iterable[ExportName]) -> list[tuple[ExportName, Format]]:
    wanted = set(asked)
    return [(name, each) for name, each in FORMATS.items() if name in wanted]


def _left_out(name: str, why: str) -> str:
    return f"The {name} export is left out: {why}."
