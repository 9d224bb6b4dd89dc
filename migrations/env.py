"""Alembic's entry point. `schema.py` hands it the connection."""

from alembic import context

from hubtune.store.sql.tables import Job

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Job.metadata,  # Every table's.
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
