"""Validating: fetch the inputs, have the trainer check them, and publish what training reads."""

from pathlib import Path

from hubtune.events import Validated
from hubtune.orders import ValidateOrder
from hubtune.spec import JobSpec
from hubtune.store import records
from hubtune.store.end_reasons import EndReason

from .assignment import Assignment, Ending
from .fetch.inputs import data_limits, fetch_inputs
from .fetch.snapshots import publish_snapshot


def validate(work: Assignment) -> Ending:
    spec = JobSpec.model_validate(work.job.spec)
    inputs = fetch_inputs(spec, work.settings, work.artifacts, work.reporter("fetching"))
    examples = work.folder / "examples"
    with work.start_trainer() as trainer:
        limits = data_limits(work.settings)
        trainer.send(ValidateOrder(spec=spec, inputs=inputs, examples_dir=examples, limits=limits))
        validated = next(event for event in work.follow(trainer) if isinstance(event, Validated))

    def publish(folder: Path) -> str:
        report = work.reporter("publishing")
        return work.with_retries(
            lambda: publish_snapshot(folder, work.settings, work.artifacts, report)
        )

    plan = validated.resolved
    if not spec.validate_only:
        plan.model_digest = publish(inputs.model)
        plan.preprocessor_digest = publish(inputs.preprocessor) if inputs.preprocessor else None
        plan.data_digest = publish(examples)
    return Ending(
        EndReason.SUCCEEDED, write=lambda held: records.set_validated(held, plan, validated.data)
    )
