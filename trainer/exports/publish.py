"""From the best weights to a job's result and files."""

import logging
import math
import tarfile
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.events import Finished
from hubtune.orders import TrainOrder
from hubtune.reports import Result

from ..exported import ExportedModel
from ..tasks.task import Report, Task
from ..training.loop import Trained
from .formats import convert
from .model_card import write_card
from .tensorboard import write_events

log = logging.getLogger(__name__)

LOSS_TOLERANCE = {"float32": 1e-3, "mixed_float16": 0.05, "mixed_bfloat16": 0.1}
GPU_LOSS_TOLERANCE = 0.02
"""From Ampere on, a GPU multiplies float32 with only float16's digits."""


def publish(task: Task, order: TrainOrder, trained: Trained, report: Report) -> Finished:
    work = order.work_dir
    export = task.export(order, trained.weights)
    export.save(work / "saved_model")
    saved = ExportedModel(work / "saved_model")
    result, files = export.score(saved, trained.step, report)
    _check_against_training(order, trained, result)
    result.metrics_before = trained.metrics_before
    log.info("Exported the weights of step %d: %s", trained.step, result.metrics)

    converted, result.warnings = convert(order, export.portable, saved, report)
    for warning in result.warnings:
        log.warning("%s", warning)
    write_card(order, result, card := work / "model_card.md")
    write_events(trained.history, work / "tensorboard")
    files += [*converted, card, _pack(work / "tensorboard"), _pack(work / "saved_model")]
    return Finished(result=result, artifacts={path.name: path for path in files})


def _check_against_training(order: TrainOrder, trained: Trained, result: Result) -> None:
    before, after = trained.metrics["loss"], result.metrics["loss"]
    tolerance = LOSS_TOLERANCE[order.resolved.precision]
    if order.device_kind == "gpu":
        tolerance = max(tolerance, GPU_LOSS_TOLERANCE)
    if not math.isclose(before, after, rel_tol=tolerance, abs_tol=tolerance):
        raise Refusal(
            ErrorCode.EXPORT_MISMATCH,
            f"The reloaded SavedModel's validation loss is {after:.4g}, but it was {before:.4g} in "
            "training, so nothing was published.",
            hint="The job's checkpoints are kept. Set `precision` to float32, or use a model that "
            "gives the same answer each time.",
        )


def _pack(folder: Path) -> Path:
    path = folder.with_suffix(".tar.gz")
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:  # Weights hardly compress.
        for entry in sorted(folder.iterdir()):
            archive.add(entry, arcname=entry.name)
    return path
