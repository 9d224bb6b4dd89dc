"""Writing an archive's members: inside one folder, and within the limits."""

import errno
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from hubtune.errors import ErrorCode, Refusal
from hubtune.guards.paths import is_readable
from hubtune.settings import GIB, Settings

from .cache import require_space
from .progress import Progress, format_size

CHUNK_BYTES = 2**20
MAX_DEPTH = 100
# Small archives of repetitive data grow many times over, and do no harm.
RATIO_APPLIES_FROM_BYTES = GIB
_BAD_NAME = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


def invalid_archive(name: str, problem: str, hint: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_ARCHIVE, f"The archive {name} {problem}.", hint=hint)


def stays_inside(name: str) -> bool:
    """Whether a name from an archive or a listing can be joined to a folder."""
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts and "\0" not in name


class Extractor:
    def __init__(self, archive: Path, folder: Path, settings: Settings, progress: Progress) -> None:
        self._name = archive.name
        self._packed = archive.stat().st_size
        self._folder = folder
        self._settings = settings
        self._progress = progress
        self._members = 0
        self._written = 0
        self._total: int | None = None
        self._made = {folder}
        self._links: list[tuple[bool, str, Path, str]] = []
        folder.mkdir()

    def expect(self, members: int, size: int) -> None:
        """Refuse at once an archive whose index already says that it is too large."""
        self.require_within_limits(size, members)
        require_space(self._folder, size)
        self._total = size

    def require_within_limits(self, size: int, members: int = 0) -> None:
        self._progress.check()
        limits = self._settings
        if members > limits.max_archive_files:
            raise self._too_large(f"holds over {limits.max_archive_files} files", "ARCHIVE_FILES")
        if size > limits.max_unpacked_bytes:
            most = format_size(limits.max_unpacked_bytes)
            raise self._too_large(f"unpacks to over {most}", "UNPACKED_BYTES")
        if size > max(RATIO_APPLIES_FROM_BYTES, limits.max_unpack_ratio * self._packed):
            times = limits.max_unpack_ratio
            raise self._too_large(f"unpacks to over {times} times its size", "UNPACK_RATIO")

    def add_folder(self, name: str) -> None:
        with self._creating(name):
            self._make(self._place(name))

    def add_file(self, name: str, content: IO[bytes], size: int) -> None:
        self.require_within_limits(self._written + size)
        if size > CHUNK_BYTES:
            require_space(self._folder, size)
        with self._creating(name):
            path = self._place(name)
            with path.open("wb") as file:
                while chunk := content.read(CHUNK_BYTES):
                    self._written += file.write(chunk)
                    self._progress.count(f"Unpacking {self._name}", self._written, self._total)

    def add_link(self, name: str, target: str, *, symbolic: bool) -> None:
        start = posixpath.dirname(name) if symbolic else ""
        if not stays_inside(posixpath.normpath(posixpath.join(start, target))):
            raise self._leaves(name)
        with self._creating(name):
            self._links.append((symbolic, name, self._place(name), target))

    def finish(self) -> None:
        """Links are made last, and symbolic ones after hard ones, so nothing goes through one."""
        for symbolic, name, path, target in sorted(self._links, key=lambda link: link[0]):
            original = self._folder / posixpath.normpath(target)
            with self._creating(name):
                if symbolic:
                    path.symlink_to(target)
                elif not original.is_file():
                    raise ValueError(f"{name!r} is a link to a file that it lacks")
                elif path != original:  # GNU tar links a file that is named twice to itself.
                    path.unlink(missing_ok=True)
                    path.hardlink_to(original)
        for _, name, path, _ in self._links:  # A chain can leave where no single link does.
            if not is_readable(path, [self._folder]):
                raise self._leaves(name)

    def _place(self, name: str) -> Path:
        if not stays_inside(name):
            raise self._leaves(name)
        if name.count("/") > MAX_DEPTH:
            raise invalid_archive(self._name, f"nests over {MAX_DEPTH} folders", "Flatten it.")
        path = self._folder / name
        if path != self._folder:
            self._make(path.parent)
        self._members += 1
        self.require_within_limits(self._written, max(self._members, len(self._made) - 1))
        return path

    def _make(self, folder: Path) -> None:
        if folder not in self._made:
            self._make(folder.parent)
            folder.mkdir(exist_ok=True)
            self._made.add(folder)

    @contextmanager
    def _creating(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _BAD_NAME:
                raise
            problem = f"holds {name[:300]!r}, which cannot be created ({error.strerror})"
            raise invalid_archive(self._name, problem, "Rename it, and pack again.") from error

    def _leaves(self, name: str) -> Refusal:
        return invalid_archive(
            self._name,
            f"holds {name[:300]!r}, which leads outside its folder",
            "Pack it again with relative paths, and with files in place of links (tar -h).",
        )

    def _too_large(self, problem: str, limit: str) -> Refusal:
        return Refusal(
            ErrorCode.LIMIT_EXCEEDED,
            f"The archive {self._name} {problem}.",
            hint=f"The operator can raise HUBTUNE_MAX_{limit}.",
        )
