"""`model_card.md`: what the model is, what it was trained on and how, and how well it did."""

import json
import platform
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from hubtune.orders import TrainOrder
from hubtune.reports import Result

LIBRARIES = (
    "hubtune",
    "tensorflow",
    "tensorflow-text",
    "tensorflow-hub",
    "keras",
    "keras-hub",
    "tokenizers",
)
_COUNTS = {"train", "validation", "test", "skipped"}
_SHOWN_ELSEWHERE = {"task", "phases", "model_digest", "preprocessor_digest", "data_digest"}


def write_card(order: TrainOrder, result: Result, path: Path) -> None:
    resolved, origin = order.resolved, order.origin
    task = resolved.task.replace("_", " ")
    inputs = [
        ("Model", origin.model, resolved.model_digest),
        ("Data set", origin.dataset, resolved.data_digest),
    ]
    counts = origin.data and origin.data.model_dump(include=_COUNTS)
    tested = result.test_metrics or {}
    warnings = [*(origin.data.warnings if origin.data else ()), *result.warnings]
    sections = [
        f"# {_plain(origin.name) if origin.name else f'A model for {task}'}",
        f"Fine-tuned for {task} by hubtune on {datetime.now(UTC):%Y-%m-%d}. These are the weights "
        f"of step {result.best_step}. The licences of the model and the data below still apply.",
        _table(["Input", "From", "SHA-256 of the snapshot"], inputs),
        _table([name.capitalize() for name in counts], [counts.values()]) if counts else "",
        "## Figures",
        "They come from the reloaded SavedModel. The validation data also chose the weights, so "
        "only a test figure is unbiased.",
        _table(
            ["Metric", "Validation", "Test"],
            [(name, value, tested.get(name)) for name, value in result.metrics.items()],
        ),
        _before(result),
        _by_class(result),
        "## Warnings\n\n" + "\n".join(f"- {_plain(each)}" for each in warnings) if warnings else "",
        "## Settings",
        _table(
            ["Phase", "First step", "Last step", "Epochs", "Batch", "Peak rate", "Weight decay"],
            [
                phase.model_dump(exclude={"clips"}).values()
                for phase in resolved.phases
                if phase.last_step
            ],
        ),
        _table(["Setting", "Value"], resolved.model_dump(exclude=_SHOWN_ELSEWHERE).items()),
        "## Versions",
        _table(
            ["Program", "Version"],
            [("Python", platform.python_version()), *((name, version(name)) for name in LIBRARIES)],
        ),
    ]
    path.write_text("\n\n".join(filter(None, sections)) + "\n", "utf-8")


def _before(result: Result) -> str:
    if not result.metrics_before:
        return ""
    return _table(["Metric", "Validation, before training"], result.metrics_before.items())


def _by_class(result: Result) -> str:
    rows = [(name, *each.model_dump().values()) for name, each in result.per_class.items()]
    if "map50" in result.metrics:
        return _table(["Class", "Validation boxes", "AP@0.5", "COCO AP"], rows)
    header = ["Class", "Validation examples", "Precision", "Recall", "F1"]
    return _table(header, rows) if rows else ""


def _table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_cell(value) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}"
    return _plain(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _plain(text: str) -> str:
    """Text that neither Markdown nor a terminal acts on."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    # An underscore inside a word starts no emphasis.
    return re.sub(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", shown)
