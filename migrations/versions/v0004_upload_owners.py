"""Schema 0001 kept no rows for uploads. Those files go to the admin, its only user."""

import re
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import context, op

from hubtune.errors import ErrorCode, Refusal
from hubtune.store.files.artifacts import ArtifactStore

revision = "0004"
down_revision = "0003"

_UPLOAD = re.compile(r"uploads/([0-9a-f]{64})/(?!\.[0-9a-f]{32}\.partial$)([^/]+)")


def upgrade() -> None:
    rows_of = op.get_bind().scalars
    if not rows_of(sa.text("SELECT id FROM api_keys")).all():  # No API has ever run on it.
        return
    store = ArtifactStore(context.config.attributes["artifact_location"])
    known = rows_of(sa.text("SELECT key FROM artifacts UNION SELECT key FROM checkpoints")).all()
    if known and not any(map(store.exists, known[:: len(known) // 100 + 1])):
        raise Refusal(
            ErrorCode.STORAGE_FAILED,
            "This upgrade reads the artifact store, and finds none of the database's files there.",
            hint="Run it with the API's HUBTUNE_HOME and HUBTUNE_ARTIFACT_URL, mounted alike. "
            "If the files are lost, first delete their jobs with the earlier version.",
        )
    uploads = sa.Table("uploads", sa.MetaData(), autoload_with=op.get_bind())
    owned = set(op.get_bind().execute(sa.select(uploads.c.sha256, uploads.c.name)).all())
    adopted = {"owner": "admin", "used_at": datetime.now(UTC)}
    rows = [
        {"sha256": match[1], "name": match[2], "size": size, **adopted}
        for key, size in store.sizes("uploads").items()
        if (match := _UPLOAD.fullmatch(key)) and match.groups() not in owned
    ]
    op.bulk_insert(uploads, rows)
