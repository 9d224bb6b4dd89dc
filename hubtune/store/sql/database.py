"""Connections, transactions and the clock, on SQLite and PostgreSQL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    bindparam,
    create_engine,
    event,
    func,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session

from hubtune.errors import ErrorCode, Refusal, Unavailable
from hubtune.extras import install_line
from hubtune.settings import Settings
from hubtune.store.sql.columns import Base, UtcTime

Upsert = sqlite.Insert | postgresql.Insert

_FLEET_LOCK = int.from_bytes(b"hubtune")
_SHARED_FILES_LOCK = _FLEET_LOCK + 1
_CLOCK = select(func.clock_timestamp(type_=UtcTime))


@dataclass(frozen=True, eq=False)
class Sql:
    """What the two databases spell differently."""

    upsert: Callable[[Any], Upsert]
    now: ColumnElement[datetime]
    """The clock inside a statement, which saves asking for it first."""


_POSTGRESQL = Sql(postgresql.insert, func.statement_timestamp(type_=UtcTime))
_SQLITE = Sql(sqlite.insert, bindparam("now", callable_=lambda: datetime.now(UTC), type_=UtcTime))


class Database:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        url = _url(settings)
        if url.get_backend_name() == "sqlite":
            self.engine = self._reader = _sqlite(url)
        else:
            self.engine = _postgresql(url, settings.database_timeout_seconds)
            # Each statement has its own snapshot anyway, so BEGIN and ROLLBACK would only cost.
            self._reader = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._writer = self.engine.execution_options(writes=True)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with _reaching(), Session(self._reader) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed at the end. Keep it short: SQLite has a single writer."""
        with _reaching(), Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        self.engine.dispose()


def now(session: Session) -> datetime:
    """The database's clock, which times every lease, so that hosts' clocks need not agree."""
    if _is_sqlite(session):  # Its clock is this host's.
        return datetime.now(UTC)
    return session.execute(_CLOCK).scalar_one()


def lock_fleet(session: Session) -> None:
    """Be the only one to hand out devices, or to lock several jobs, until the transaction ends."""
    # Row locks are not enough: four schedulers with SKIP LOCKED gave out 16 devices 45 times.
    if not _is_sqlite(session):
        session.execute(select(func.pg_advisory_xact_lock(_FLEET_LOCK)))


def lock_shared_files(session: Session, *, to_delete: bool = False) -> None:
    """Be the only one to claim or delete an upload or a snapshot. Take it before any job's row."""
    if not _is_sqlite(session):
        session.execute(select(func.pg_advisory_xact_lock(_SHARED_FILES_LOCK)))
        if to_delete:  # The lock must outlast a slow answer from the artifact store.
            session.execute(text("SET LOCAL idle_in_transaction_session_timeout = '5min'"))


def upsert(session: Session, table: type[Base]) -> Upsert:
    """An INSERT that takes ON CONFLICT."""
    return sql_of(session).upsert(table)


def sql_of(session: Session) -> Sql:
    return _SQLITE if _is_sqlite(session) else _POSTGRESQL


def _is_sqlite(session: Session) -> bool:
    return session.get_bind().dialect.name == "sqlite"


def _url(settings: Settings) -> URL:
    if not settings.database_url:
        settings.home.mkdir(parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(settings.home / "hubtune.db"))
    refusal = Refusal(
        ErrorCode.INVALID_SETTING,
        "HUBTUNE_DATABASE_URL names neither a PostgreSQL nor an SQLite database.",
        hint="Write it as postgresql://USER:PASSWORD@HOST/NAME, or leave it unset.",
    )
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        raise refusal from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise refusal
    return url


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")

    # The driver's own transactions begin at the first write, and so lose concurrent updates.
    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _postgresql(url: URL, timeout_seconds: float) -> Engine:
    defaults = {"connect_timeout": "5", "tcp_user_timeout": "30000", "keepalives_idle": "10"}
    try:
        engine = create_engine(
            url.update_query_dict({**defaults, **url.query}),
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=20,
            pool_timeout=timeout_seconds,
            hide_parameters=True,
        )
    except ModuleNotFoundError as error:
        raise Refusal(
            ErrorCode.MISSING_EXTRA,
            "The PostgreSQL driver is not installed.",
            hint=f"Run: {install_line('postgres')}",
        ) from error

    from hubtune.store.sql.postgresql import TimedConnection  # It needs the driver.

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, arguments: Any, options: Any) -> Any:
        return TimedConnection.open(timeout_seconds, *arguments, **options)

    return engine


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        away = isinstance(error, OperationalError | InterfaceError | PoolTimeout)
        if not (away or getattr(error, "connection_invalidated", False)):
            raise
        raise Unavailable(
            ErrorCode.UNAVAILABLE,
            "The database is not answering.",
            hint="Try again shortly. If it lasts, check HUBTUNE_DATABASE_URL and the server.",
        ) from error
