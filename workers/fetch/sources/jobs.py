"""`job://ID`: the model that an earlier job started from, with that job's weights beside it."""

from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import JOB_WEIGHTS, TUNED_WEIGHTS
from hubtune.reports import Resolved
from hubtune.store.sql.tables import Artifact, Job

from ..fetcher import Fetcher, InputUri
from ..snapshots import copy_folder, restore_snapshot


def claims(wanted: InputUri) -> bool:
    return wanted.scheme == "job"


def fetch(wanted: InputUri, fetcher: Fetcher) -> Path:
    plan, weights = _look_up(wanted, fetcher)
    assert plan.model_digest
    assert fetcher.artifacts
    with fetcher.slot(weights.key) as slot:
        if content := slot.find(weights.sha256):
            return content
        folder = slot.scratch / "model"
        copy_folder(_restore(plan.model_digest, fetcher), folder, fetcher.progress, link=True)
        (folder / TUNED_WEIGHTS).unlink(missing_ok=True)  # That job may have had an earlier one.
        fetcher.artifacts.get(weights.key, folder / TUNED_WEIGHTS, sha256=weights.sha256)
        return slot.keep(weights.sha256, folder)


def preprocessor(wanted: InputUri, fetcher: Fetcher) -> Path | None:
    digest = _look_up(wanted, fetcher)[0].preprocessor_digest
    return _restore(digest, fetcher) if digest else None


def _restore(digest: str, fetcher: Fetcher) -> Path:
    assert fetcher.artifacts
    return restore_snapshot(
        digest, fetcher.settings, fetcher.artifacts, lambda _: fetcher.progress.check()
    )


def _look_up(wanted: InputUri, fetcher: Fetcher) -> tuple[Resolved, Artifact]:
    if not wanted.is_model:
        raise Refusal(
            ErrorCode.INVALID_URI,
            f"{wanted.uri} names a job's model, not a data set.",
            hint="Use the `dataset` in that job's spec.",
        )
    if fetcher.database is None:
        raise Refusal(
            ErrorCode.INVALID_URI,
            f"{wanted.uri} is on a server, and this job runs without one.",
            hint=f"Copy that job's {JOB_WEIGHTS} into its model's folder as {TUNED_WEIGHTS}.",
        )
    job_id = wanted.uri.partition("://")[2].strip("/")
    with fetcher.database.read() as session:
        job, weights = session.get(Job, job_id), session.get(Artifact, (job_id, JOB_WEIGHTS))
        if job and weights:
            session.expunge(weights)
            return Resolved.model_validate(job.plan), weights
    raise Refusal(
        ErrorCode.NOT_FOUND,
        f"There is no job {job_id} that has trained a model.",
        hint="Give the whole id of a job that has succeeded.",
    )
