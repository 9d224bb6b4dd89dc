"""The schema of sweeps. A change here needs a revision in `migrations/versions`."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from hubtune.search.halving import Rung, rungs_for
from hubtune.search.space import Point, reading_of
from hubtune.store.sql.columns import Base, JobKey, Json, Key
from hubtune.sweeps import Method
from hubtune.views import JobState


class Sweep(Base):
    __tablename__ = "sweeps"
    __table_args__ = (UniqueConstraint("owner", "idempotency_key"), Index(None, "created_at", "id"))

    id: Mapped[Key]
    owner: Mapped[str]
    key_id: Mapped[str | None]
    state: Mapped[JobState] = mapped_column(index=True)
    spec: Mapped[Json]
    idempotency_key: Mapped[str | None]
    request_sha256: Mapped[str]

    method: Mapped[Method] = mapped_column(Text)
    search: Mapped[Json]  # Empty until the task's own is known.
    planned_trials: Mapped[int]
    max_gpu_hours: Mapped[float | None]  # A copy from `spec`, for the loop that watches it.
    metric: Mapped[Json | None]
    ranking: Mapped[list[Any] | None]  # Trials' numbers, once no more are compared.
    best_job_id: Mapped[str | None]
    lead: Mapped[Json | None]
    warnings: Mapped[list[str]] = mapped_column(default=list)
    error: Mapped[Json | None]
    gpu_seconds: Mapped[float] = mapped_column(default=0.0)  # Once it has ended.
    event_count: Mapped[int] = mapped_column(default=0)  # Its changes of state.

    created_at: Mapped[datetime]
    updated_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]

    @property
    def rungs(self) -> list[Rung]:
        return rungs_for(self.planned_trials, halving=self.spec["halving"])


class Trial(Base):
    __tablename__ = "trials"
    __table_args__ = (UniqueConstraint("sweep_id", "number"),)

    job_id: Mapped[JobKey]
    sweep_id: Mapped[str] = mapped_column(ForeignKey("sweeps.id"))
    number: Mapped[int]
    settings: Mapped[Json]
    planned_steps: Mapped[int] = mapped_column(default=0)
    stop_at: Mapped[float | None]  # For its next attempt. None: it exports.
    reached: Mapped[list[Any]]  # `share` and `metrics`, at each rung.
    replicates: Mapped[Json | None] = mapped_column(deferred=True)
    pruned: Mapped[bool] = mapped_column(default=False)
    is_winner: Mapped[bool] = mapped_column(default=False)

    # Only of a trial that has read the model and the data itself.
    inspection: Mapped[Json | None] = mapped_column(deferred=True)
    source_digest: Mapped[str | None]

    @property
    def reading(self) -> Point:
        return reading_of(self.settings)

    @property
    def is_trained(self) -> bool:
        return bool(self.reached) and self.reached[-1]["share"] == 1
