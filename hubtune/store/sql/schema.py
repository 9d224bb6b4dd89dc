"""Bringing a database to this version's schema, and refusing any other."""

from contextlib import closing
from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from hubtune.errors import ErrorCode, Refusal
from hubtune.store.sql.database import Database, lock_fleet


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("hubtune.migrations")).replace("%", "%%"))
    return config


def upgrade(database: Database) -> None:
    if database.engine.dialect.name == "sqlite":
        # WAL cannot be switched on inside a transaction. It stays on in the file.
        with closing(database.engine.raw_connection()) as raw:
            raw.cursor().execute("PRAGMA journal_mode = WAL")
    with database.write() as session:
        lock_fleet(session)
        _is_current(session.connection())
        config = alembic_config(session.connection())
        config.attributes["artifact_location"] = database.settings.artifact_location
        command.upgrade(config, "head")


def require_current(database: Database) -> None:
    with database.read() as session:
        if not _is_current(session.connection()):
            raise Refusal(
                ErrorCode.UNKNOWN_SCHEMA,
                "The database does not have this version's tables yet.",
                hint="Run `hubtune db upgrade`.",
            )


def _is_current(connection: Connection) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise Refusal(
            ErrorCode.UNKNOWN_SCHEMA,
            f"The database has schema {revision}, which this version of hubtune does not know.",
            hint="Install the newer hubtune on this host too. `hubtune --version` tells which.",
        )
    return revision == scripts.get_current_head()
