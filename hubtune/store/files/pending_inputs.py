"""What accepted jobs have yet to read. Once validated, a job reads its snapshots instead."""

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from hubtune.errors import Conflict, ErrorCode
from hubtune.spec import URI_FIELDS
from hubtune.store.sql.tables import Job
from hubtune.views import JobState


def refuse_if_needed(session: Session, uri: str, what: str) -> None:
    named = (func.rtrim(Job.spec[field].as_string(), "/") for field in URI_FIELDS)
    readers = select(Job.id).where(
        Job.state.in_([JobState.VALIDATING, JobState.PAUSED]),
        Job.plan.is_(None),
        or_(*(each == uri for each in named)),
    )
    if job_id := session.scalar(readers.limit(1)):
        raise Conflict(
            ErrorCode.INVALID_STATE,
            f"Job {job_id} has yet to read {what}.",
            hint="Wait until that job has been validated, or cancel it.",
        )
