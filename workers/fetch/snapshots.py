"""Folders in the artifact store, under the digest of their content."""

from collections.abc import Callable
from pathlib import Path

from hubtune.settings import Settings
from hubtune.store.artifacts import ArtifactStore


def publish_snapshot(
    folder: Path, settings: Settings, artifacts: ArtifactStore, report: Callable[[str], None]
) -> str:
    raise NotImplementedError


def restore_snapshot(
    digest: str, settings: Settings, artifacts: ArtifactStore, report: Callable[[str], None]
) -> Path:
    raise NotImplementedError
