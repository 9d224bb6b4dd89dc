"""The files that tasks publish beside their SavedModels."""

from pathlib import Path

from hubtune.orders import JOB_WEIGHTS, TrainOrder
from hubtune.reports import Evaluation

from ..models.tuned import TrainedFor, TunedWeights
from ..weights import Arrays


def write_labels(order: TrainOrder, classes: list[str]) -> Path:
    path = order.work_dir / "labels.txt"
    path.write_text("".join(f"{' '.join(name.splitlines())}\n" for name in classes), "utf-8")
    return path


def write_evaluation(order: TrainOrder, evaluation: Evaluation) -> Path:
    path = order.work_dir / "evaluation.json"
    path.write_text(evaluation.model_dump_json(), "utf-8")
    return path


def write_job_weights(order: TrainOrder, classes: list[str], weights: Arrays) -> Path:
    """All that differs from the pretrained model, through any line of earlier jobs."""
    resolved = order.resolved
    earlier = TunedWeights.beside(order.model_dir, "backbone")
    about = TrainedFor(
        classes=classes,
        image_size=resolved.image_size,
        max_length=resolved.max_length,
        pooling=resolved.pooling,
    )
    path = order.work_dir / JOB_WEIGHTS
    TunedWeights(about, (earlier.arrays if earlier else {}) | weights).save(path)
    return path
