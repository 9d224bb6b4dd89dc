"""A sweep's trials share one reading of each model with the data, and one validation split."""

import hashlib
import os
from functools import partial
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.events import Validated
from hubtune.orders import Inputs, ValidateOrder
from hubtune.reports import DataReport, Resolved
from hubtune.search.comparable import check_alike
from hubtune.spec import JobSpec
from hubtune.store.files import snapshots
from hubtune.store.files.artifacts import sha256_of
from hubtune.store.lifecycle.trials import Entrant, Forerunners

from ..fetch.progress import Progress, run_reporting
from .leased import LeasedRunner
from .outbox import persist
from .runner import DIGESTS


def order_like(
    work: LeasedRunner, spec: JobSpec, known: Forerunners
) -> tuple[ValidateOrder, dict[str, str]]:
    """An order that fetches and reads nothing, and the digests of its snapshots by field."""
    assert known.twin
    plan = Resolved.model_validate(known.twin.job.plan)
    digests = plan.model_dump(include=DIGESTS, exclude_none=True)
    folders = {}
    for name, digest in digests.items():
        use = partial(snapshots.use, member_id=work.member.id, digest=digest)
        persist(work.worker.database, use)
        folders[name] = work.restore(digest)
    examples = folders["data_digest"]
    inputs = Inputs(
        model=folders["model_digest"],
        preprocessor=folders.get("preprocessor_digest"),
        dataset=examples,
    )
    work.outbox.put(f"Trial {known.twin.trial.number} has read the same model and data.")
    reused = {"inspection": known.inspection, "examples_dir": examples}
    return work.validate_order(spec, inputs, confined=True).model_copy(update=reused), digests


def check_same_data(
    work: LeasedRunner, inputs: Inputs, validated: Validated, first: Entrant | None
) -> str | None:
    """For a trial that has read the data itself. Gives the files' digest, if others will too."""
    if not (work.trial and work.trial.reading):
        return None
    report = work.reporter("validating")
    digest = run_reporting("Comparing with other trials", partial(_digest_of_data, inputs), report)
    if first is None:
        return digest
    if first.trial.source_digest != digest:
        raise Refusal(
            ErrorCode.INVALID_DATASET,
            "The data has changed since the sweep's first trial read it.",
            param="dataset",
            hint="Run the sweep again, on files that stay as they are or on an upload.",
        )
    plan, data = Resolved.model_validate(first.job.plan), DataReport.model_validate(first.job.data)
    check_alike(plan, data, validated.resolved, validated.data)
    return digest


def _digest_of_data(inputs: Inputs, progress: Progress) -> str:
    """Links inside a folder are not followed: only the trainer checks where they lead."""
    digest = hashlib.sha256()
    for top in filter(None, (inputs.dataset, inputs.validation_dataset, inputs.test_dataset)):
        inside = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        for path in [top] if top.is_file() else sorted(inside):
            progress.check()
            is_plain = path.is_file() and (path == top or not path.is_symlink())
            content = sha256_of(path) if is_plain and os.access(path, os.R_OK) else ""
            digest.update(os.fsencode(f"{path.relative_to(top)}\0{content}\0"))
    return digest.hexdigest()
