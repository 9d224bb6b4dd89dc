"""The jobs that have trained a model which writes text."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Text, cast, or_, select
from sqlalchemy.orm import Session

from hubtune.declaration import Declaration
from hubtune.store.sql.tables import Artifact, Job
from hubtune.views import SAVED_MODEL, WRITERS_INPUTS, writes_text


class LanguageModel(NamedTuple):
    id: str
    owner: str
    created_at: datetime


def find(session: Session, job_id: str | None = None) -> list[LanguageModel]:
    """All of them, newest first, or only the one with this id."""
    # Searched as text, because PostgreSQL cannot look inside JSON that spells a NUL anywhere.
    likely = or_(*(cast(Job.resolved, Text).contains(f'"{type_}"') for type_ in WRITERS_INPUTS))
    query = (
        select(Job.id, Job.owner, Job.created_at, Job.resolved)
        .join(Artifact, Artifact.job_id == Job.id)
        .where(Artifact.name == SAVED_MODEL, likely)
        .order_by(Job.created_at.desc(), Job.id.desc())
    )
    rows = session.execute(query if job_id is None else query.where(Job.id == job_id))
    return [
        LanguageModel(id_, owner, created_at)
        for id_, owner, created_at, resolved in rows
        if resolved and writes_text(Declaration.model_validate(resolved["declaration"]))
    ]
