"""The formats that `exports` may ask for. Each is checked against the SavedModel, or left out."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import tensorflow as tf

from hubtune.errors import ErrorCode, Refusal
from hubtune.reports import Resolved
from hubtune.spec import ExportName

from ..channel import Report
from ..exported import ExportedModel
from ..failures import summary_of
from ..models.probe import ModelFacts
from . import keras_file, tflite
from .export import Export, Predict
from .onnx import files as onnx_files

log = logging.getLogger(__name__)


class Format(Protocol):
    def tolerance(self, resolved: Resolved) -> float:
        """How far its outputs may be from the SavedModel's."""

    def unfit_because(self, resolved: Resolved) -> str | None: ...

    def write_checked(
        self, export: Export, saved: ExportedModel, predict: Predict, /
    ) -> tuple[list[Path], float]:
        """Its files, and their largest gap once reloaded, as a share of the outputs' range."""


FORMATS: dict[ExportName, Format] = {"keras": keras_file, "tflite": tflite, "onnx": onnx_files}


def unfit_warnings(
    asked: Iterable[ExportName], resolved: Resolved, model: ModelFacts
) -> Iterator[str]:
    """What is known before training. A job is not worth its GPUs if it cannot be taken away."""
    if not onnx_files.can_hold(model, is_cut=bool(resolved.speedup)):
        resolved.declaration = resolved.declaration.model_copy(
            update={"exports": [each for each in resolved.declaration.exports if each != "onnx"]}
        )
    for name in _chosen(asked):
        why = _unfit_because(name, resolved)
        if why and name == "onnx":
            raise Refusal(
                ErrorCode.INVALID_REQUEST,
                f"There can be no {name} export: with this model, {why}.",
                param="exports",
                hint="Leave it out. ONNX is for image models and hf:// text encoders of up to "
                "2 GB, in any task but questions on tables.",
            )
        if why:
            yield _left_out(name, why)


def convert(
    export: Export, saved: ExportedModel, predict: Predict, report: Report
) -> tuple[list[Path], list[str]]:
    """The files that passed their check, and a warning for each that did not."""
    order, files, warnings = export.order, [], []
    for name in _chosen(order.exports):
        report(f"Exporting as {name}")
        made = _unfit_because(name, order.resolved) or _made(name, export, saved, predict)
        if isinstance(made, str):
            warnings.append(_left_out(name, made))
        else:
            files += made
    return files, warnings


def _unfit_because(name: ExportName, resolved: Resolved) -> str | None:
    if name not in (offered := resolved.declaration.exports):
        return f"{resolved.task} is exported only as {' or '.join(offered)}"
    return FORMATS[name].unfit_because(resolved)


def _made(
    name: ExportName, export: Export, saved: ExportedModel, predict: Predict
) -> list[Path] | str:
    """The files, or why there are none."""
    try:
        with tf.device("CPU:0"):
            files, gap = FORMATS[name].write_checked(export, saved, predict)
    except Exception as error:
        log.warning("The %s export could not be made.", name, exc_info=True)
        return f"it failed ({summary_of(error)})"
    log.info("The %s export is within %.1e of the SavedModel.", name, gap)
    limit = FORMATS[name].tolerance(export.order.resolved)
    if gap <= limit:  # This way round, NaN fails too.
        return files
    return f"its outputs are {gap:.1e} from the SavedModel's, more than {limit:g}"


def _chosen(asked: Iterable[ExportName]) -> list[ExportName]:
    wanted = set(asked)
    return [name for name in FORMATS if name in wanted]


def _left_out(name: str, why: str) -> str:
    return f"The {name} export is left out: {why}."
