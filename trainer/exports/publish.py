"""From the best weights to a job's result and files."""

import logging
import math
import tarfile
from pathlib import Path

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


def publish(task: Task, order: TrainOrder, trained: Trained, report: Report) -> Finished:
    work = order.work_dir
    export = task.export(order, trained.weights)
    export.save(work / "saved_model")
    saved = ExportedModel(work / "saved_model")
    result, files = export.score(saved, trained.step, report)
    log.info("Exported the weights of step %d: %s", trained.step, result.metrics)

    converted, left_out = convert(order, export.portable, saved, report)
    result.warnings = [*_drift(order, trained, result), *left_out]
    for warning in result.warnings:
        log.warning("%s", warning)
    write_card(order, result, card := work / "model_card.md")
    write_events(trained.history, work / "tensorboard")
    files += [*converted, card, _pack(work / "tensorboard"), _pack(work / "saved_model")]
    return Finished(result=result, artifacts={path.name: path for path in files})


def _drift(order: TrainOrder, trained: Trained, result: Result) -> list[str]:
    """The SavedModel's own check. Failing it costs a warning: there is no result without it."""
    before, after = trained.metrics["loss"], result.metrics["loss"]
    tolerance = LOSS_TOLERANCE[order.resolved.precision]
    if math.isclose(before, after, rel_tol=tolerance, abs_tol=tolerance):
        return []
    return [
        f"The SavedModel's validation loss is {after:.4g}, but it was {before:.4g} in training. "
        "The figures reported are the SavedModel's."
    ]


def _pack(folder: Path) -> Path:
    path = folder.with_suffix(".tar.gz")
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:  # Weights hardly compress.
        for entry in sorted(folder.iterdir()):
            archive.add(entry, arcname=entry.name)
    return path
