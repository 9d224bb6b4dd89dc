"""Writes the graph with all that prepares its inputs and reads its outputs, and checks them."""

import base64
import json
import math
import shutil
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from hubtune.reports import Resolved
from hubtune.views import ONNX_FILES

from ...data.examples import Split
from ...exported import ExportedModel
from ..export import Export, Predict

_PIXELS_IN_A_UNIT = 1000
MODEL, TOKENIZER, ABOUT, RUNNER = ONNX_FILES


def tolerance(resolved: Resolved) -> float:
    return 1e-4


def unfit_because(resolved: Resolved) -> str | None:
    return None


def write_checked(
    export: Export, saved: ExportedModel, predict: Predict
) -> tuple[list[Path], float]:
    """It compares whole answers, so the tokenizer and the runner are checked with the graph."""
    import onnx  # These take seconds to import, and few jobs need them.

    from .graph import converted
    from .onnx_model import OnnxModel

    folder = export.order.work_dir
    portable = export.portable(Split(export.order.examples_dir / "validation"))
    onnx.save(converted(portable), folder / MODEL)
    answer = export.order.resolved.declaration.answer[0].type
    about = {"task": saved.about.task, "answer": answer, "classes": saved.about.classes}
    (folder / ABOUT).write_text(json.dumps(about | portable.about))
    shutil.copyfile(str(files(__package__) / RUNNER), folder / RUNNER)
    if portable.tokenizer:
        portable.tokenizer.save(str(folder / TOKENIZER))

    posted = [
        {"b64": base64.b64encode(each).decode()} if isinstance(each, bytes) else each
        for each in portable.instances
    ]
    found = OnnxModel(folder).predict(portable.instances)
    units = {"value": export.output_range, "box": _PIXELS_IN_A_UNIT}
    pairs = zip(found, predict(saved, posted), strict=True)
    gaps = sorted(max(_gaps(*each, units), default=0) for each in pairs)
    # Rounding may settle a near tie between two answers the other way, but hardly twice.
    is_tie = gaps[-1] == math.inf and len(gaps) > 1
    return [folder / name for name in ONNX_FILES if (folder / name).is_file()], gaps[-1 - is_tie]


def _gaps(found: Any, wanted: Any, units: dict[str, float], unit: float = 1) -> Iterator[float]:
    """Infinite where they differ in more than a number's digits."""
    if isinstance(wanted, dict) and found.keys() == wanted.keys():
        for name, each in wanted.items():
            yield from _gaps(
                found[name], each, {} if name == "scores" else units, units.get(name, 1)
            )
    elif isinstance(wanted, list) and len(found) == len(wanted):
        for one, other in zip(found, wanted, strict=True):
            yield from _gaps(one, other, units, unit)
    elif isinstance(wanted, float) and math.isfinite(found):
        yield abs(found - wanted) / unit
    elif found != wanted:
        yield math.inf
