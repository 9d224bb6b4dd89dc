"""Validating: fetch the inputs, have the trainer check them, and publish what training reads."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.events import Validated
from hubtune.guards.credentials import spec_without_secrets
from hubtune.orders import ValidateOrder
from hubtune.spec import JobSpec
from hubtune.store.files import snapshots
from hubtune.store.lifecycle import records
from hubtune.store.lifecycle.end_reasons import EndReason

from ..fetch.eviction import reading
from ..fetch.inputs import data_limits, fetch_inputs
from ..fetch.progress import Progress, run_reporting
from ..fetch.snapshots import publish_snapshot
from ..process.memory import default_cap
from ..process.trainer_process import OverMemoryCap
from . import validation_cache
from .assignment import Assignment, Ending, Value
from .outbox import persist


def validate(work: Assignment) -> Ending:
    with reading(work.settings.cache_dir):
        return _validate(work)


def _validate(work: Assignment) -> Ending:
    spec = JobSpec.model_validate(work.job.spec)
    report = work.reporter("fetching")
    inputs = fetch_inputs(spec, work.settings, work.artifacts, report, database=work.database)
    order = ValidateOrder(
        spec=JobSpec.model_validate(spec_without_secrets(work.job.spec)),
        inputs=inputs,
        examples_dir=work.folder / "examples",
        limits=data_limits(work.settings),
    )
    validated, examples = _check_unless_known(work, order)

    @contextmanager
    def using(digest: str) -> Iterator[None]:
        persist(work.database, partial(snapshots.use, member_id=work.member.id, digest=digest))
        try:
            yield
        finally:
            if work.signals.ended:
                persist(work.database, partial(snapshots.doubt, digest=digest))

    def publish(folder: Path) -> str:
        report = work.reporter("publishing")
        return work.with_retries(
            lambda: publish_snapshot(folder, work.settings, work.artifacts, report, using)
        )

    plan = validated.resolved
    if not spec.validate_only:
        plan.model_digest = publish(inputs.model)
        plan.preprocessor_digest = publish(inputs.preprocessor) if inputs.preprocessor else None
        plan.data_digest = publish(examples)
    return Ending(
        EndReason.SUCCEEDED, write=lambda held: records.set_validated(held, plan, validated.data)
    )


def _check_unless_known(work: Assignment, order: ValidateOrder) -> tuple[Validated, Path]:
    """The verdict, and the folder of the prepared examples."""

    def run(step: Callable[[Progress], Value]) -> Value:
        return run_reporting("Comparing with earlier jobs", step, work.reporter("validating"))

    key = run(partial(validation_cache.key_of, order))
    if key and (known := run(partial(validation_cache.find, key, work.settings))):
        work.outbox.put("An earlier job has read the same model and data.")
        reused = {"inspection": known.inspection, "examples_dir": known.examples}
        return _check(work, order.model_copy(update=reused)), known.examples
    validated = _check(work, order)
    if key and validated.inspection and key == run(partial(validation_cache.key_of, order)):
        new = validation_cache.CachedValidation(validated.inspection, order.examples_dir)
        return validated, run(partial(validation_cache.keep, key, new, work.settings)).examples
    return validated, order.examples_dir


def _check(work: Assignment, order: ValidateOrder) -> Validated:
    """Under caps, as nothing is known yet of the model and the data."""
    seconds = work.settings.validation_timeout_seconds
    deadline = time.monotonic() + seconds
    with work.start_trainer(work.settings.max_validation_memory_bytes or default_cap()) as trainer:
        trainer.send(order)
        events = work.follow(trainer)
        try:
            while time.monotonic() < deadline:
                if isinstance(event := next(events), Validated):
                    return event
        except OverMemoryCap as over:
            raise Refusal(
                ErrorCode.OUT_OF_MEMORY,
                f"Checking the model and the data took {over}.",
                hint="Use smaller ones, or raise HUBTUNE_MAX_VALIDATION_MEMORY_BYTES.",
            ) from None
        trainer.dump_stacks()
    raise Refusal(
        ErrorCode.TIMED_OUT,
        f"Checking the model and the data took more than {seconds:g} s.",
        hint="The job's log shows where it was. HUBTUNE_VALIDATION_TIMEOUT_SECONDS sets the limit.",
    )
