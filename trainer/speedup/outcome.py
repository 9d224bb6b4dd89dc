"""The cut export beside the uncut one: what was kept, how fast each is, and how good."""

from collections.abc import Callable
from functools import partial

from hubtune.architecture import Architecture, KeptBranch, Measures
from hubtune.reports import Result

from ..channel import Report
from ..data.examples import Split
from ..exported import ExportedModel
from ..exports.export import Export
from ..models.branches import KEPT
from .latency import timed_request
from .timing import side_by_side


def add_architecture(
    make_uncut: Callable[[], Export],
    report: Report,
    cut: Export,
    saved: ExportedModel,
    result: Result,
) -> None:
    order, resolved = cut.order, cut.order.resolved
    assert resolved.latency
    assert resolved.speedup
    report("Exporting the uncut model, to compare")
    (uncut := make_uncut()).save(folder := order.work_dir / "uncut_model")
    saved_uncut, request = ExportedModel(folder), timed_request(cut)

    def metrics(split: str) -> dict[str, float]:
        return uncut.score(saved_uncut, Split(order.examples_dir / split), report).metrics

    before, after = side_by_side(
        [partial(each.serve, request) for each in (saved_uncut, saved)],
        partial(report, "Timing the export beside the uncut model"),
    )
    result.architecture = Architecture(
        branches=[
            KeptBranch(
                **each.model_dump(include={"block", "units", "total"}),
                kept=cut.weights[f"{KEPT}{each.block}/{each.units}"][0].sum(),
            )
            for each in resolved.latency.branches
        ],
        batch_size=resolved.latency.batch_size,
        before=Measures(
            milliseconds=before,
            parameters=_parameters(uncut),
            metrics=metrics("validation"),
            test_metrics=result.test_metrics and metrics("test"),
        ),
        after=Measures(
            milliseconds=after,
            parameters=_parameters(cut),
            metrics=result.metrics,
            test_metrics=result.test_metrics,
        ),
        speedup=before / after,
    )
    if before / after < resolved.speedup:
        result.warnings.append(
            f"The export was {before / after:.3g} times as fast as the uncut model on this host, "
            f"not {resolved.speedup:g} times. A busy host, or another CPU than the one that "
            "validated the job, changes the figure."
        )


def _parameters(export: Export) -> int:
    return sum(each.size for each in export.model.weights)
