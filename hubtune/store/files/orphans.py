"""Removing stored files that no checkpoint or artifact names.

Each upload has a folder of its own, which is marked as an orphan before its first byte is written.
The transaction that gives the file a row removes the mark, and the one that drops that row
marks the folder again. So a crash at any point leaves either a row or a mark.
"""

import posixpath
from datetime import timedelta

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from hubtune.errors import Unavailable
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql.database import Database, now
from hubtune.store.sql.tables import Attempt, Member, OrphanFolder

# A frozen worker may yet finish its upload, and one that vanished never says that it has left.
_WAIT_FOR_SILENT_WRITER = timedelta(hours=1)


def mark(session: Session, folder: str, *, writer: str | None = None) -> None:
    """The folder is deleted unless `keep` follows before its `writer`, a member, is done."""
    session.add(OrphanFolder(key=folder, member_id=writer, created_at=now(session)))


def keep(session: Session, file_key: str) -> None:
    session.execute(delete(OrphanFolder).where(OrphanFolder.key == posixpath.dirname(file_key)))


def discard(session: Session, file_key: str) -> None:
    mark(session, posixpath.dirname(file_key))


def sweep(database: Database, artifacts: ArtifactStore, under: str = "") -> None:
    """Raises Unavailable if some are left for the next sweep."""
    with database.read() as session:
        long_ago = now(session) - _WAIT_FOR_SILENT_WRITER
        writing = (
            select(Member.id)
            .join(Attempt)
            .where(
                Member.id == OrphanFolder.member_id,
                Member.released_at.is_(None),
                or_(Attempt.ended_at.is_(None), Attempt.ended_at > long_ago),
            )
        )
        folders = session.scalars(
            select(OrphanFolder.key).where(OrphanFolder.key.startswith(under), ~writing.exists())
        ).all()
    failure = None
    for folder in folders:
        try:
            artifacts.delete(folder)
        except Unavailable as error:  # One that cannot be deleted must not shelter the others.
            failure = error
            continue
        with database.write() as session:
            session.execute(delete(OrphanFolder).where(OrphanFolder.key == folder))
    if failure:
        raise failure
