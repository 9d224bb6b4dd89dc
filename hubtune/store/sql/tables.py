"""The schema. A change here needs a revision in `migrations/versions`."""

import secrets
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from hubtune.store.end_reasons import EndReason
from hubtune.store.sql.columns import Base, JobKey, Json, Key, Large, OfJob
from hubtune.views import DeliveryState, JobState


def new_id() -> str:
    return secrets.token_hex(8)


class Work(StrEnum):
    VALIDATE = auto()
    TRAIN = auto()
    READ = auto()  # A batch's data.
    SCORE = auto()
    EXPORT = auto()


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[Key] = mapped_column(default=new_id)
    name: Mapped[str]  # The owner of the jobs made with it.
    role: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    max_gpus: Mapped[int | None]
    max_priority: Mapped[int | None]
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]


class SignIn(Base):
    """A dashboard link or cookie."""

    __tablename__ = "sign_ins"

    sha256: Mapped[Key]
    key_id: Mapped[str] = mapped_column(ForeignKey("api_keys.id", ondelete="CASCADE"))
    expires_at: Mapped[datetime]


class Job(Base):
    """A training job or, with a parent, a batch or a later export on that job's model."""

    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("owner", "idempotency_key"),
        Index(None, "state", "priority", "created_at", "id"),
        Index(None, "parent_id", "id"),
        Index(
            "ix_jobs_listing", "created_at", "id", "state", "owner", "validate_only", "search_text"
        ),
    )

    id: Mapped[Key]
    owner: Mapped[str]
    key_id: Mapped[str | None]  # Whose cap on GPUs it counts against.
    sweep_id: Mapped[str | None] = mapped_column(index=True)
    parent_id: Mapped[str | None]
    work: Mapped[Work] = mapped_column(server_default=Work.TRAIN)  # That for which it queues.
    state: Mapped[JobState]
    spec: Mapped[Json]
    idempotency_key: Mapped[str | None]
    request_sha256: Mapped[str]

    # Copies from `spec`, so that the scheduler and the list parse no JSON.
    gpus: Mapped[int]
    strategy: Mapped[str]
    priority: Mapped[int]
    validate_only: Mapped[bool] = mapped_column(default=False)
    search_text: Mapped[str] = mapped_column(default="")

    token: Mapped[int] = mapped_column(default=0)  # The newest attempt's. No other may write.
    failures: Mapped[int] = mapped_column(default=0)  # Host faults since it last got further.
    furthest_step: Mapped[int] = mapped_column(default=0)  # Of any checkpoint, even a lost one.
    not_before: Mapped[datetime | None]
    waiting: Mapped[str | None]  # Why it has not started. Its place follows from the queue's order.

    plan: Mapped[Json | None]  # What each attempt is given; `resolved` is what one made of it.
    resolved: Mapped[Json | None]
    progress: Mapped[Json | None]
    data: Mapped[Json | None]
    warnings: Mapped[Json] = mapped_column(default=dict)
    best: Mapped[Json | None]
    result: Mapped[Json | None]
    error: Mapped[Json | None]
    gpu_seconds: Mapped[float] = mapped_column(default=0.0)
    event_count: Mapped[int] = mapped_column(default=0)
    log_count: Mapped[int] = mapped_column(default=0)

    created_at: Mapped[datetime]
    updated_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)

    attempts: Mapped[list["Attempt"]] = relationship(order_by="Attempt.token", viewonly=True)

    @property
    def noun(self) -> str:
        return {Work.SCORE: "batch", Work.EXPORT: "export"}.get(self.work, "job")


class JobTag(Base):
    __tablename__ = "job_tags"

    tag: Mapped[Key]
    job_id: Mapped[JobKey] = mapped_column(index=True)


class Attempt(Base):
    """One try at a piece of work."""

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
    waited_seconds: Mapped[float | None]  # In the queue for devices.
    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    counted_until: Mapped[datetime | None]  # The job's `gpu_seconds` hold its time up to here.
    freed_at: Mapped[datetime | None]  # Since then only member 0 goes on, to export, on no device.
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


class MetricBlock(Base):
    """The lowest and the highest point of a series in the `width` steps from `start`."""

    __tablename__ = "metric_blocks"

    job_id: Mapped[JobKey]
    width: Mapped[int] = mapped_column(primary_key=True)
    split: Mapped[Key]
    name: Mapped[Key]
    start: Mapped[int] = mapped_column(primary_key=True)
    low_step: Mapped[int]
    low: Mapped[float]
    high_step: Mapped[int]
    high: Mapped[float]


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


class Upload(Base):
    __tablename__ = "uploads"

    sha256: Mapped[Key]
    name: Mapped[Key]
    owner: Mapped[Key]
    size: Mapped[Large]
    used_at: Mapped[datetime]


class SnapshotUse(Base):
    """A row that has lost its job asks the housekeeper whether the snapshot has any other."""

    __tablename__ = "snapshot_uses"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(index=True)
    job_id: Mapped[str | None] = mapped_column(
        ForeignKey("jobs.id", ondelete="SET NULL"), index=True
    )


class PastUsage(Base):
    """The GPU time of an owner's deleted jobs."""

    __tablename__ = "past_usage"

    owner: Mapped[Key]
    gpu_seconds: Mapped[float]


class OrphanFolder(Base):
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
    preferred_worker: Mapped[str]
    asked_at: Mapped[datetime]
    worker: Mapped[str | None]
    predictions: Mapped[list[Any] | None]
    error: Mapped[Json | None]
    expires_at: Mapped[datetime] = mapped_column(index=True)


class Delivery(Base):
    """A webhook message. It has no foreign key: it is sent even if its job is deleted first."""

    __tablename__ = "deliveries"

    job_id: Mapped[Key]  # Or a sweep's.
    id: Mapped[int] = mapped_column(primary_key=True)  # Its event's.
    type: Mapped[str]
    body: Mapped[str]
    owner: Mapped[str]
    url: Mapped[str]
    receiver: Mapped[str]  # The URL's host and port.
    state: Mapped[DeliveryState] = mapped_column(default=DeliveryState.PENDING)
    tries: Mapped[int] = mapped_column(default=0)
    status: Mapped[int | None]
    error: Mapped[str | None]
    created_at: Mapped[datetime]
    last_tried_at: Mapped[datetime | None]
    next_try_at: Mapped[datetime | None] = mapped_column(index=True)  # Set while it is pending.
    leased_until: Mapped[datetime | None]


class WebhookSecret(Base):
    __tablename__ = "webhook_secrets"

    owner: Mapped[Key]
    secret: Mapped[str]
    previous: Mapped[str | None]
    previous_until: Mapped[datetime | None]
