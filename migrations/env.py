"""Alembic's entry point. `schema.py` hands it the connection."""

from alembic import context

from hubtune.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
