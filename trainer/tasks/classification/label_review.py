"""`suspect_labels.csv`: each doubted example, with where it is in the user's files."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from hubtune.orders import TrainOrder
from hubtune.reports import Mistake
from hubtune.spreadsheet import write_csv

from ...caches import Caches
from ...channel import Report
from ...cpu_ops import has_gpu
from ...data.examples import Split, read_classes
from ...exports.export import Suspects
from ...training.devices import one_device
from .features import Backbone, frozen_features
from .inputs import Inputs
from .suspects import Labelled, find_suspects, is_affordable
from .target import MISTAKES_SHOWN

FILE = "suspect_labels.csv"
_COLUMNS = {
    "image": [("image", "origin")],
    "text": [("item", "origin"), ("text", "input"), ("text_pair", "input_pair")],
}
_MOST_EMBEDDED_AGAIN = 50_000
"""By a job that has resumed on a host whose cache lacks its features."""


def _for_here(order: TrainOrder) -> TrainOrder:
    """A job that has left its GPUs embeds on a CPU, where their 16-bit floats are slow."""
    if order.device_kind != "gpu" or has_gpu():
        return order
    resolved = order.resolved.model_copy(update={"precision": "float32"})
    return order.model_copy(update={"resolved": resolved})


def review_labels(
    order: TrainOrder,
    inputs: type[Inputs],
    show: Callable[[Split, int], dict[str, Any]],
    report: Report,
) -> Suspects | None:
    """None without frozen features, or where it would take long."""
    classes, resolved = read_classes(order.examples_dir), order.resolved
    by_name = {name: Split(order.examples_dir / name) for name in ("train", "validation")}
    splits, count = [*by_name.values()], sum(map(len, by_name.values()))
    caches, tick = Caches(order), partial(report, "Looking for wrong labels")
    if resolved.phases[0].name != "features" or not is_affordable(
        count, resolved.feature_size, len(classes)
    ):
        return None
    if caches.of_model("features", "train").read() is None:
        if count > _MOST_EMBEDDED_AGAIN:
            return None
        caches = Caches(order := _for_here(order))
    # On one device, because the job's other hosts have left by now.
    backbone = cache(partial(Backbone, order, inputs, one_device(), by_name, caches, tick))
    features = partial(frozen_features, order, caches, backbone, report)
    found = find_suspects([Labelled(features(each.name), each.labels) for each in splits], tick)
    if found is None:
        return None
    fields = {name: field for name, field in _COLUMNS[inputs.kind] if splits[0].has(field)}

    def rows() -> Iterator[list[object]]:
        yield [*fields, "label", "suggested", "label_score", "suggested_score", "split"]
        for each in found:
            split = splits[each.split]
            cells = (split.read(field, [each.row])[0] for field in fields.values())
            yield [
                *(cell.decode(errors="replace") for cell in cells),
                classes[split.labels[each.row]],
                classes[each.suggested],
                f"{math.exp(each.log_score):.3g}",
                f"{each.suggested_score:.3g}",
                split.name,
            ]

    write_csv(path := order.work_dir / FILE, rows())
    first = [
        Mistake(
            label=classes[splits[each.split].labels[each.row]],
            predicted=classes[each.suggested],
            confidence=each.suggested_score,
            **show(splits[each.split], each.row),
        )
        for each in found[:MISTAKES_SHOWN]
    ]
    return Suspects(path, len(found), first)
