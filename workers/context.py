"""What all the work on one worker shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Semaphore

from hubtune.settings import Settings
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.sql.database import Database

from .process.forks import ForkServer


@dataclass(frozen=True)
class WorkerContext:
    name: str
    settings: Settings
    database: Database
    artifacts: ArtifactStore
    scratch: Path
    gpu_uuids: Mapping[str, str]
    """By device name."""
    trainers_lock: int
    forks: ForkServer | None = None
    export_turns: Semaphore = field(default_factory=Semaphore)
    """One for each job that may export after freeing its devices, or quick jobs would pile up."""
