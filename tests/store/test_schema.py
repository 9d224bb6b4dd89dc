import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from hubtune.errors import Refusal
from hubtune.store.sql.columns import Base
from hubtune.store.sql.schema import require_current, upgrade


def test_migrations_produce_the_declared_schema(store):
    upgrade(store)  # A second run changes nothing.
    require_current(store)
    with store.read() as session:
        context = MigrationContext.configure(session.connection())
        assert compare_metadata(context, Base.metadata) == []


@pytest.mark.parametrize("check", [upgrade, require_current])
def test_a_newer_schema_is_refused(store, check):
    with store.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Refusal, match="9999"):
        check(store)
