"""How the tables' annotations become columns, on SQLite and PostgreSQL alike."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    Enum,
    ForeignKey,
    MetaData,
    Text,
    TypeDecorator,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column

Json = dict[str, Any]
Key = Annotated[str, mapped_column(primary_key=True)]
Large = Annotated[int, mapped_column(BigInteger)]
JobKey = Annotated[str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)]
OfJob = Annotated[str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)]


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets time zones, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        datetime: UtcTime,
        Json: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
        list[str]: JSON,
        list[int]: JSON,
        # As text, so that a new choice needs no migration.
        StrEnum: Enum(
            StrEnum, native_enum=False, length=32, values_callable=lambda each: [*map(str, each)]
        ),
    }
