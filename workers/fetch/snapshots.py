"""Folders in the artifact store, under the digest of their content.

A snapshot is `snapshots/DIGEST.tar`. The digest is the SHA-256 of the folder's names and contents,
so it depends on no date, owner or tar format.
"""

import hashlib
import os
import re
import shutil
import tarfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from hubtune.errors import ErrorCode, Unavailable
from hubtune.settings import Settings
from hubtune.store.files.artifacts import ArtifactStore, DamagedFile, sha256_of
from hubtune.store.files.snapshots import key_of

from .cache import open_slot
from .folders import walk
from .progress import Progress, run_reporting


def publish_snapshot(
    folder: Path,
    settings: Settings,
    artifacts: ArtifactStore,
    report: Callable[[str], None],
    using: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> str:
    """Store `folder` unless it is there already, keep it in this host's cache, give its digest.

    `using` gets the digest, and keeps the stored file from being swept meanwhile.
    """

    def work(progress: Progress) -> str:
        digest = folder_digest(folder, progress)
        key = _key(digest)
        with using(digest), open_slot(settings.cache_dir, key, progress) as slot:
            content = slot.find(digest)
            if content is None:
                copy = slot.scratch / "snapshot"
                copy_folder(folder, copy, progress, link=folder.is_relative_to(settings.cache_dir))
                if folder_digest(copy, progress) != digest:
                    raise Unavailable(
                        ErrorCode.CHECKSUM_MISMATCH,
                        f"{folder} changed while it was being stored.",
                        hint="Submit the job when nothing writes to it.",
                    )
                content = slot.keep(digest, copy)
            if not artifacts.exists(key) or artifacts.exists(_damage_note(key)):
                _pack(content, slot.scratch / "snapshot.tar", progress)
                artifacts.put(key, slot.scratch / "snapshot.tar")
                artifacts.delete(_damage_note(key))
        return digest

    return run_reporting("Storing a snapshot", work, report)


def restore_snapshot(
    digest: str, settings: Settings, artifacts: ArtifactStore, report: Callable[[str], None]
) -> Path:
    """The snapshot's folder, which is shared: do not write to it.

    Raises NotFound, DamagedFile or Unavailable.
    """
    key = _key(digest)

    def work(progress: Progress) -> Path:
        with open_slot(settings.cache_dir, key, progress) as slot:
            if content := slot.find(digest):
                return content
            archive, folder = slot.scratch / "snapshot.tar", slot.scratch / "snapshot"
            artifacts.get(key, archive)
            with suppress(tarfile.TarError, FileNotFoundError):  # The digest tells.
                _unpack(archive, folder, progress)
            if folder_digest(folder, progress) == digest:
                return slot.keep(digest, folder)
            (slot.scratch / "note").touch()
            artifacts.put(_damage_note(key), slot.scratch / "note")
            raise DamagedFile(
                ErrorCode.CHECKSUM_MISMATCH,
                f"The stored file {key} does not match its digest.",
                hint="Submit the job again, which stores it anew, and check the store's disk.",
            )

    return run_reporting("Fetching a snapshot", work, report)


def cache_snapshot(folder: Path, settings: Settings, progress: Progress) -> tuple[str, Path]:
    """Move `folder` into this host's cache without storing it. Gives its digest and its place."""
    digest = folder_digest(folder, progress)
    with open_slot(settings.cache_dir, _key(digest), progress) as slot:
        if (content := slot.find(digest)) is None:
            content = slot.keep(digest, Path(shutil.move(folder, slot.scratch / "snapshot")))
        return digest, content


def cached_snapshot(digest: str, settings: Settings, progress: Progress) -> Path | None:
    with open_slot(settings.cache_dir, _key(digest), progress) as slot:
        return slot.find(digest)


def _key(digest: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError(f"Not a snapshot's digest: {digest!r}")
    return key_of(digest)


def _damage_note(key: str) -> str:
    """Tells the next publisher to store the snapshot again."""
    return f"{key}.damaged"


def folder_digest(folder: Path, progress: Progress) -> str:
    digest = hashlib.sha256()
    for path in walk(folder):
        progress.check()
        content = "folder" if path.is_dir() else sha256_of(path)
        digest.update(os.fsencode(f"{path.relative_to(folder).as_posix()}\0{content}\0"))
    return digest.hexdigest()


def copy_folder(folder: Path, copy: Path, progress: Progress, *, link: bool) -> None:
    """Only the cache's own files may be linked: anyone else's could be rewritten later."""
    copy.mkdir()
    for path in walk(folder):
        progress.check()
        target = copy / path.relative_to(folder)
        if path.is_dir():
            target.mkdir()
            continue
        if link:
            with suppress(OSError):  # Not every file system has hard links.
                target.hardlink_to(path.resolve())
                continue
        shutil.copyfile(path, target)


def _pack(folder: Path, archive: Path, progress: Progress) -> None:
    with tarfile.open(archive, "w") as packed:
        for path in walk(folder):
            progress.check()
            member = tarfile.TarInfo(path.relative_to(folder).as_posix())
            if path.is_dir():
                member.type, member.mode = tarfile.DIRTYPE, 0o755
                packed.addfile(member)
            else:
                member.size = path.stat().st_size
                with path.open("rb") as content:
                    packed.addfile(member, content)


def _unpack(archive: Path, folder: Path, progress: Progress) -> None:
    """Not `archives.unpack`: the limits on what users send must not fail an accepted job."""
    folder.mkdir()
    with tarfile.open(archive, "r:") as packed:
        for member in packed:
            progress.check()
            if member.isdir() or member.isfile():
                packed.extract(member, folder, set_attrs=False, filter="data")
