"""The host's cache of downloads, unpacked archives and snapshots. An entry is whole or absent.

    KEY.lock                  held by whoever looks at or fills the key
    KEY/VERSION/content/NAME  the file or folder that jobs read
    KEY/VERSION/seal          its fingerprint, written last and touched at each use
    KEY/partial/              unfinished downloads, which the next fetch resumes
    KEY/scratch/              emptied before and after each fetch

A new version is a new folder, so it never changes under a trainer that reads the old one.
"""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hubtune.errors import Refusal

from .progress import Progress, format_size


class CacheSlot:
    """The versions of one key, for as long as its lock is held."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.partial = folder / "partial"
        self.scratch = folder / "scratch"

    def find(self, version: str) -> Path | None:
        return _content_if_whole(self._folder / short_hash(version))

    def latest(self) -> tuple[str, Path] | None:
        """The version that was used last, and its content."""
        seals = sorted(self._folder.glob("*/seal"), key=lambda seal: seal.stat().st_mtime_ns)
        if seals and (content := _content_if_whole(seals[-1].parent)):
            return seals[-1].read_text("utf-8").partition("\n")[2], content
        return None

    def keep(self, version: str, path: Path) -> Path:
        """Move a finished file or folder into the cache."""
        entry = self._folder / short_hash(version)
        (entry / "seal").unlink(missing_ok=True)
        _remove(entry)
        (entry / "content").mkdir(parents=True)
        kept = path.rename(entry / "content" / path.name)
        (entry / "seal.new").write_text(f"{_fingerprint(kept.parent)}\n{version}", "utf-8")
        (entry / "seal.new").rename(entry / "seal")
        return kept


@contextmanager
def open_slot(cache_dir: Path, key: str, progress: Progress) -> Iterator[CacheSlot]:
    folder = cache_dir / "fetched" / short_hash(key)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.with_suffix(".lock"), progress):
        slot = CacheSlot(folder)
        _remove(slot.scratch)
        slot.scratch.mkdir(parents=True)
        slot.partial.mkdir(exist_ok=True)
        try:
            yield slot
        except Refusal:
            _remove(slot.partial)  # Any other failure may pass, and then the download resumes.
            raise
        else:
            _remove(slot.partial)
        finally:
            _remove(slot.scratch)
            for empty in (slot.partial, folder):
                with suppress(OSError):
                    empty.rmdir()


def require_space(folder: Path, size: int) -> None:
    """Fail now, instead of filling the disk first."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise OSError(errno.ENOSPC, f"{format_size(size)} are needed, {format_size(free)} free")


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


@contextmanager
def _locked(path: Path, progress: Progress) -> Iterator[None]:
    # The kernel frees this lock when its holder dies, so a file left behind blocks nobody.
    lock = FileLock(path)
    text = progress.text
    while True:
        try:
            lock.acquire(timeout=0.25)
            break
        except Timeout:
            progress.say(f"{text}: waiting for another job that is fetching it")
    try:
        progress.say(text)
        yield
    finally:
        lock.release()


def _content_if_whole(entry: Path) -> Path | None:
    try:
        sealed = (entry / "seal").read_text("utf-8").partition("\n")[0]
        if sealed != _fingerprint(entry / "content"):
            return None
    except (FileNotFoundError, UnicodeDecodeError):
        return None
    (entry / "seal").touch()
    return next((entry / "content").iterdir())


def _fingerprint(folder: Path) -> str:
    """Changes when a file is removed, added, cut short or written to, without reading any."""
    digest = hashlib.sha256()
    pending = [""]
    while pending:
        parent = pending.pop()
        for child in sorted(os.scandir(folder / parent), key=lambda child: child.name):
            name = f"{parent}{child.name}"
            if child.is_dir(follow_symlinks=False):
                pending.append(f"{name}/")
                digest.update(ascii(name).encode())
            else:  # Whole seconds, which copies and container images preserve.
                status = child.stat(follow_symlinks=False)
                digest.update(ascii((name, status.st_size, int(status.st_mtime))).encode())
    return digest.hexdigest()


def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
