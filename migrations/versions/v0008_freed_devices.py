"""An attempt may give up its devices before it ends."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("freed_at", sa.DateTime(timezone=True)))
