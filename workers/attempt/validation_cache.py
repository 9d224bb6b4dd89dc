"""What earlier jobs on this host found in the same model and data, with their prepared examples."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubtune.fingerprint import code_fingerprint
from hubtune.orders import UNREAD_SETTINGS, ValidateOrder
from hubtune.settings import Settings

from ..fetch.cache import open_slot
from ..fetch.folders import walk
from ..fetch.progress import Progress
from ..fetch.snapshots import cache_snapshot, cached_snapshot

# Named by exception, so that a new field is taken to matter until someone says otherwise.
_NOT_READ: dict[str, Any] = dict.fromkeys(
    ("gpus", "strategy", "validate_only", "name", "tags", "priority", "exports", "webhook_url"),
    True,
) | {"hyperparameters": set(UNREAD_SETTINGS)}
_ONLY_VERSION = "1"


@dataclass(frozen=True)
class CachedValidation:
    inspection: dict[str, Any]
    examples: Path


class _LinkedFolderError(OSError):
    """It may lead anywhere, and only the trainer checks where."""


def key_of(order: ValidateOrder, progress: Progress) -> str | None:
    """It changes with any file and any setting that is read. None if that cannot be told."""
    asked = order.model_dump_json(exclude={"spec": _NOT_READ, "examples_dir": True})
    digest = hashlib.sha256(f"{code_fingerprint()} {asked}".encode())

    def check(path: Path) -> None:
        progress.check()
        if path.is_symlink() and not path.is_file():
            raise _LinkedFolderError

    try:
        for field, top in order.inputs:
            for path in [top, *(walk(top, check) if top.is_dir() else ())] if top else ():
                status = path.stat()
                # Nothing can put the change time back. But snapshots link a model's files, and
                # that changes it.
                changed = status.st_ctime_ns if "dataset" in field else 0
                marks = str(path), status.st_ino, status.st_size, status.st_mtime_ns, changed
                digest.update(ascii((*marks, os.access(path, os.R_OK))).encode())
    except OSError:
        return None
    return f"validations/{digest.hexdigest()}"


def find(key: str, settings: Settings, progress: Progress) -> CachedValidation | None:
    with open_slot(settings.cache_dir, key, progress) as slot:
        if (note := slot.find(_ONLY_VERSION)) is None:
            return None
        inspection, digest = json.loads(note.read_bytes())
    examples = cached_snapshot(digest, settings, progress)
    return CachedValidation(inspection, examples) if examples else None


def keep(
    key: str, validation: CachedValidation, settings: Settings, progress: Progress
) -> CachedValidation:
    """Moves the examples into the cache, where equal ones are kept once."""
    digest, examples = cache_snapshot(validation.examples, settings, progress)
    with open_slot(settings.cache_dir, key, progress) as slot:
        (note := slot.scratch / "inspection.json").write_text(
            json.dumps([validation.inspection, digest])
        )
        slot.keep(_ONLY_VERSION, note)
    return CachedValidation(validation.inspection, examples)
