"""Keeping the host's cache under its cap, least recently used first.

Whoever fetches holds a lock on a file in `readers/`. An entry that was used since the oldest such
file was made may be in use. Training reads only snapshots, which the caller names.
"""

import fcntl
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hubtune.store.files.snapshots import key_of

from .cache import short_hash


@contextmanager
def reading(cache_dir: Path) -> Iterator[None]:
    """Nothing that is fetched or found in the cache from now on is evicted until this ends."""
    draft = cache_dir / "readers" / f"{uuid.uuid4().hex}.new"
    with ExitStack() as stack:
        with suppress(OSError):  # A pod's home may be read-only, and a full disk is told later.
            draft.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(draft.open("x")), fcntl.LOCK_SH)
            mark = draft.rename(draft.with_suffix(".reader"))  # Unlocked, it would look abandoned.
            stack.callback(mark.unlink, missing_ok=True)
        yield


class Evictor:
    def __init__(self, cache_dir: Path, max_bytes: int) -> None:
        self._cache_dir = cache_dir
        self._max_bytes = max_bytes
        self._sizes: dict[Path, int] = {}

    def run(self, needed_digests: Callable[[], Collection[str]]) -> None:
        entries = sorted(self._cache_dir.glob("fetched/*/*/"), key=_last_used)
        # A sealed entry never changes, and may have millions of files.
        sizes = {entry: self._sizes.get(entry) or _size(entry) for entry in entries}
        self._sizes = {entry: size for entry, size in sizes.items() if (entry / "seal").exists()}
        over = sum(sizes.values()) - self._max_bytes
        if over <= 0:
            return
        self._cache_dir.touch()  # The file system's clock, for readers that start from here on.
        # In this order: a job names its snapshots before it stops being a reader.
        in_use_since = min([self._cache_dir.stat().st_mtime_ns, *self._reader_starts()])
        needed = {short_hash(key_of(digest)) for digest in needed_digests()}
        for entry in entries:
            if over > 0 and entry.parent.name not in needed and _evict(entry, in_use_since):
                over -= sizes[entry]

    def _reader_starts(self) -> Iterator[int]:
        for mark in self._cache_dir.glob("readers/*.reader"):
            with suppress(FileNotFoundError), mark.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield os.fstat(file.fileno()).st_mtime_ns
                else:  # Its process has died.
                    mark.unlink()


def _evict(entry: Path, in_use_since: int) -> bool:
    with suppress(Timeout, FileNotFoundError), FileLock(entry.parent.with_suffix(".lock"), 0):
        if _last_used(entry) < in_use_since:
            (entry / "seal").unlink(missing_ok=True)
            shutil.rmtree(entry)
            with suppress(OSError):
                entry.parent.rmdir()
            return True
    return False


def _last_used(entry: Path) -> int:
    """An unfinished download has no seal."""
    for path in (entry / "seal", entry):
        with suppress(FileNotFoundError):
            return path.stat().st_mtime_ns
    return 0


def _size(entry: Path) -> int:
    total = 0
    for folder, _, names in os.walk(entry):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(folder, name).lstat().st_blocks * 512
    return total
