"""The schema. A change here needs a revision in `migrations/versions`."""

import secrets
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    Enum,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from hubtune.store.end_reasons import EndReason
from hubtune.views import JobState

Json = dict[str, Any]
Key = Annotated[str, mapped_column(primary_key=True)]
Large = Annotated[int, mapped_column(BigInteger)]
JobKey = Annotated[str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)]
OfJob = Annotated[str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)]


def new_id() -> str:
    return secrets.token_hex(8)


class Work(StrEnum):
    VALIDATE = auto()
    TRAIN = auto()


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


def _as_text(choices: type[StrEnum]) -> Enum:
    """A new choice then needs no migration."""
    return Enum(
        choices, native_enum=False, length=32, values_callable=lambda _: [*map(str, choices)]
    )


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
        JobState: _as_text(JobState),
        EndReason: _as_text(EndReason),
        Work: _as_text(Work),
    }


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[Key] = mapped_column(default=new_id)
    name: Mapped[str]  # The owner of the jobs made with it.
    role: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]


class SignIn(Base):
    """A dashboard link or cookie."""

    __tablename__ = "sign_ins"

    sha256: Mapped[Key]
    key_id: Mapped[str] = mapped_column(ForeignKey("api_keys.id", ondelete="CASCADE"))
    expires_at: Mapped[datetime]


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("owner", "idempotency_key"),
        Index(None, "created_at", "id"),
        Index(None, "state", "created_at"),
        Index(None, "owner", "created_at"),
    )

    id: Mapped[Key]
    owner: Mapped[str]
    state: Mapped[JobState]
    spec: Mapped[Json]
    idempotency_key: Mapped[str | None]
    request_sha256: Mapped[str]

    # Copies from `spec`, so that the scheduler parses no JSON.
    gpus: Mapped[int]
    strategy: Mapped[str]
    priority: Mapped[int]

    token: Mapped[int] = mapped_column(default=0)  # The newest attempt's. No other may write.
    failures: Mapped[int] = mapped_column(default=0)  # Host faults since it last got further.
    furthest_step: Mapped[int] = mapped_column(default=0)  # Of any checkpoint, even a lost one.
    not_before: Mapped[datetime | None]
    waiting: Mapped[str | None]  # Why it has not started. Its place follows from the queue's order.

    plan: Mapped[Json | None]  # What each attempt is given; `resolved` is what one made of it.
    resolved: Mapped[Json | None]
    progress: Mapped[Json | None]
    data: Mapped[Json | None]
    result: Mapped[Json | None]
    error: Mapped[Json | None]
    gpu_seconds: Mapped[float] = mapped_column(default=0.0)
    event_count: Mapped[int] = mapped_column(default=0)
    log_count: Mapped[int] = mapped_column(default=0)

    created_at: Mapped[datetime]
    updated_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    attempts: Mapped[list["Attempt"]] = relationship(order_by="Attempt.token", viewonly=True)


class JobTag(Base):
    __tablename__ = "job_tags"

    job_id: Mapped[JobKey]
    tag: Mapped[Key] = mapped_column(index=True)


class Attempt(Base):
    """One try at validating or training."""

    __tablename__ = "attempts"
    __table_args__ = (UniqueConstraint("job_id", "token"),)

    id: Mapped[Key]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    token: Mapped[int]
    work: Mapped[Work]
    strategy: Mapped[str | None]
    checkpoint_id: Mapped[str | None]  # Every member resumes from this one.
    stop_reason: Mapped[EndReason | None]  # Asks the trainer to checkpoint and stop.
    end_reason: Mapped[EndReason | None]
    error: Mapped[Json | None]
    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    counted_until: Mapped[datetime | None]  # The job's `gpu_seconds` hold its time up to here.
    ended_at: Mapped[datetime | None] = mapped_column(index=True)

    members: Mapped[list["Member"]] = relationship(
        order_by="Member.rank", back_populates="attempt", lazy="selectin"
    )

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(member.worker for member in self.members))

    @property
    def devices(self) -> list[str]:
        return [f"{m.worker}/{device}" for m in self.members for device in m.devices or ["cpu"]]


class Member(Base):
    """One trainer process of an attempt. Rank 0 reports."""

    __tablename__ = "members"

    id: Mapped[Key]
    attempt_id: Mapped[str] = mapped_column(
        ForeignKey("attempts.id", ondelete="CASCADE"), index=True
    )
    rank: Mapped[int]
    worker: Mapped[str]
    address: Mapped[str]
    devices: Mapped[list[str]]
    ports: Mapped[list[int]]
    sent_at: Mapped[datetime | None]
    claimed_at: Mapped[datetime | None]
    lease_expires_at: Mapped[datetime]
    written: Mapped[int] = mapped_column(default=0)  # Batches of its outbox committed so far.
    released_at: Mapped[datetime | None] = mapped_column(index=True)  # Its process is known gone.

    attempt: Mapped[Attempt] = relationship(back_populates="members")


class Worker(Base):
    __tablename__ = "workers"

    name: Mapped[Key]
    identity: Mapped[str]  # Tells a restart from another host that was given the same name.
    address: Mapped[str]
    first_port: Mapped[int]
    last_port: Mapped[int]
    validation_slots: Mapped[int]
    cpu_job_slots: Mapped[int]
    draining: Mapped[bool] = mapped_column(default=False)  # Set by an operator; outlives restarts.
    stopping: Mapped[bool] = mapped_column(default=False)
    last_seen_at: Mapped[datetime]
    online_until: Mapped[datetime]

    devices: Mapped[list["Device"]] = relationship(
        order_by="Device.index", cascade="all, delete-orphan", lazy="selectin"
    )

    def state_at(self, moment: datetime) -> str:
        if self.online_until <= moment:
            return "offline"
        return "draining" if self.draining or self.stopping else "online"


class Device(Base):
    __tablename__ = "devices"

    worker: Mapped[Key] = mapped_column(ForeignKey("workers.name", ondelete="CASCADE"))
    name: Mapped[Key]
    kind: Mapped[str]
    index: Mapped[int]
    uuid: Mapped[str | None] = mapped_column(unique=True)
    model: Mapped[str | None]
    memory_total: Mapped[Large | None]
    memory_used: Mapped[Large | None]
    utilization: Mapped[float | None]
    foreign: Mapped[bool] = mapped_column(default=False)  # Another program is using it.
    set_aside: Mapped[bool] = mapped_column(default=False)
    failed_jobs: Mapped[list[str]] = mapped_column(default=list)  # Since its last success.

    allocation: Mapped["Allocation | None"] = relationship(
        primaryjoin="and_(Device.worker == foreign(Allocation.worker),"
        " Device.name == foreign(Allocation.device))",
        viewonly=True,
        lazy="joined",
    )

    @property
    def job_id(self) -> str | None:
        return self.allocation.job_id if self.allocation else None

    @property
    def state(self) -> str:
        if self.allocation:
            return "assigned"
        return "set_aside" if self.set_aside else "foreign" if self.foreign else "free"


class Allocation(Base):
    """A device in use. Its primary key makes double booking impossible.

    It has no foreign key: it lasts until the trainer is gone, even if the job is deleted first.
    """

    __tablename__ = "allocations"

    worker: Mapped[Key]
    device: Mapped[Key]
    member_id: Mapped[str] = mapped_column(index=True)
    job_id: Mapped[str]


class Event(Base):
    __tablename__ = "events"

    job_id: Mapped[JobKey]
    id: Mapped[int] = mapped_column(primary_key=True)
    type: Mapped[str]
    data: Mapped[Json]
    created_at: Mapped[datetime]


class Metric(Base):
    __tablename__ = "metrics"

    job_id: Mapped[JobKey]
    split: Mapped[Key]
    name: Mapped[Key]
    step: Mapped[int] = mapped_column(primary_key=True)
    value: Mapped[float]


class LogLine(Base):
    __tablename__ = "log_lines"

    job_id: Mapped[JobKey]
    id: Mapped[int] = mapped_column(primary_key=True)
    attempt_id: Mapped[str | None]
    message: Mapped[str]
    created_at: Mapped[datetime]


class Checkpoint(Base):
    __tablename__ = "checkpoints"

    id: Mapped[Key]
    job_id: Mapped[OfJob]
    step: Mapped[int]
    phase: Mapped[str]
    metrics: Mapped[Json]
    best: Mapped[bool]
    key: Mapped[str]
    size: Mapped[Large]
    sha256: Mapped[str]
    created_at: Mapped[datetime]


class Artifact(Base):
    __tablename__ = "artifacts"

    job_id: Mapped[JobKey]
    name: Mapped[Key]
    key: Mapped[str]
    size: Mapped[Large]
    sha256: Mapped[str]


class StrayFolder(Base):
    """A folder of the artifact store to delete. It has no foreign key, so it outlives its job."""

    __tablename__ = "stray_folders"

    key: Mapped[Key]
    member_id: Mapped[str | None]  # Who may still be writing to it.
    created_at: Mapped[datetime]


class Prediction(Base):
    __tablename__ = "predictions"

    id: Mapped[Key]
    job_id: Mapped[OfJob]
    instances: Mapped[list[Any]] = mapped_column(deferred=True)
    worker: Mapped[str | None]
    predictions: Mapped[list[Any] | None]
    error: Mapped[Json | None]
    expires_at: Mapped[datetime] = mapped_column(index=True)
