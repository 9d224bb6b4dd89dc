"""Alembic's entry point. `schema.py` hands it the connection."""

from alembic import context

from hubtune.store.sql import sweep_tables, tables  # noqa: F401  They fill in the metadata.
from hubtune.store.sql.columns import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
