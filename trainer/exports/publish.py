"""From the best weights to a job's result and files."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.events import Finished
from hubtune.orders import JOB_WEIGHTS, TrainOrder
from hubtune.reports import EVALUATIONS, Result

from ..channel import Report, StopRequested
from ..data.examples import Split
from ..exported import ExportedModel
from ..failures import summary_of
from ..marking import Marking
from ..models.tuned import TrainedFor, TunedWeights
from ..training.history import History
from ..training.state import Checkpoint
from .export import Export, Predict, Reference, Suspects, pack
from .formats import FORMATS, convert
from .intervals import intervals_of
from .model_card import write_card
from .tensorboard import write_events

log = logging.getLogger(__name__)

LOSS_TOLERANCE = {"float32": 1e-3, "mixed_float16": 0.05, "mixed_bfloat16": 0.1}
GPU_LOSS_TOLERANCE = 0.02
"""From Ampere on, a GPU multiplies float32 with only float16's digits."""


def publish(
    export: Export,
    trained: Checkpoint,
    predict: Predict,
    marking: Marking,
    report: Report,
    add_to_result: Callable[[Export, ExportedModel, Result], None] | None = None,
) -> Finished:
    order, work, state = export.order, export.order.work_dir, trained.state
    export.save(work / "saved_model")
    packer = ThreadPoolExecutor(1)  # Loading it leaves the other cores idle.
    packed = packer.submit(pack, work / "saved_model")
    packer.shutdown(wait=False)
    saved, test = ExportedModel(work / "saved_model"), order.examples_dir / "test"
    scored = export.score(saved, Split(order.examples_dir / "validation"), report)
    replicates = scored.evaluation.replicates = scored.replicates() if scored.replicates else None
    result = Result(
        metrics=scored.metrics,
        intervals=intervals_of(scored, replicates, order.resolved.declaration),
        confidence=scored.confidence,
        metrics_before=state.metrics_before,
        per_class=dict(scored.per_class),
        best_step=state.best_step,
    )
    _check_against_training(order, state.best_metrics["loss"], result.metrics["loss"])
    log.info("Exported the weights of step %d: %s", state.best_step, result.metrics)
    evaluations = {"validation": scored.evaluation}
    if order.scores_test and test.is_dir():
        tested = export.score(saved, Split(test), report)
        replicates = tested.replicates() if tested.replicates else None
        tested.evaluation.replicates, evaluations["test"] = replicates, tested.evaluation
        result.test_per_class = dict(tested.per_class)
        result.test_metrics, result.test_confidence = tested.metrics, tested.confidence
        result.test_intervals = intervals_of(tested, replicates, order.resolved.declaration)

    converted = _converted(export, Reference(saved, predict, marking, report), result)
    if suspects := _suspects(export, result, report):
        result.suspect_labels, scored.evaluation.suspects = suspects.total, suspects.first
        converted.append(suspects.file)
    if add_to_result:
        add_to_result(export, saved, result)
    for warning in result.warnings:
        log.warning("%s", warning)
    write_card(order, result, card := work / "model_card.md")
    write_events(History(trained.history), work / "tensorboard")
    files = [_write_job_weights(export, saved.about.classes), *converted, card]
    for split, evaluation in evaluations.items():
        files.append(file := work / EVALUATIONS[split])
        file.write_text(evaluation.model_dump_json(), "utf-8")
    if saved.about.classes:
        lines = (f"{' '.join(name.splitlines())}\n" for name in saved.about.classes)
        (labels := work / "labels.txt").write_text("".join(lines), "utf-8")
        files.append(labels)
    files += [pack(work / "tensorboard"), packed.result()]
    return Finished(result=result, artifacts={path.name: path for path in files})


def _converted(export: Export, reference: Reference, result: Result) -> list[Path]:
    """A format that fails is not worth a trained model."""
    files = []
    for name in (each for each in FORMATS if each in export.order.exports):
        if isinstance(made := convert(name, export, reference), str):
            result.warnings.append(f"The {name} export is left out: {made}.")
        else:
            files += made.files
            result.int8 = made.int8 or result.int8
    return files


def _suspects(export: Export, result: Result, report: Report) -> Suspects | None:
    """They are not worth a trained model."""
    try:
        return export.suspect_labels(report)
    except StopRequested:
        raise
    except Exception as error:
        log.warning("The labels could not be reviewed.", exc_info=True)
        result.warnings.append(f"There is no list of suspect labels: {summary_of(error)}")
        return None


def _write_job_weights(export: Export, classes: list[str]) -> Path:
    """All that differs from the pretrained model, through any line of earlier jobs."""
    order, resolved = export.order, export.order.resolved
    earlier = TunedWeights.beside(order.model_dir, "backbone")
    about = TrainedFor(
        classes=classes,
        image_size=resolved.image_size,
        max_length=resolved.max_length,
        pooling=resolved.pooling,
    )
    path = order.work_dir / JOB_WEIGHTS
    # A job that cuts trains every weight that is left.
    inherited = earlier.arrays if earlier and not resolved.speedup else {}
    TunedWeights(about, inherited | export.weights).save(path)
    return path


def _check_against_training(order: TrainOrder, before: float, after: float) -> None:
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
