"""A folder as a tar stream that depends only on its files' names and contents.

So the same data has the same digest on any machine, and nothing is written to disk to send it.
"""

import tarfile
from collections.abc import Iterator
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal

CHUNK_BYTES = 2**20


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


class FolderArchive:
    def __init__(self, folder: Path) -> None:
        self._members = [(path, _member(path, folder)) for path in walk(folder)]
        self.size = 2 * tarfile.BLOCKSIZE + sum(
            len(_header(member)) + member.size + _padding(member) for _, member in self._members
        )

    def chunks(self) -> Iterator[bytes]:
        pending = bytearray()  # Small files travel together.
        for piece in self._pieces():
            pending += piece
            if len(pending) >= CHUNK_BYTES:
                yield bytes(pending)
                pending.clear()
        yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)

    def _pieces(self) -> Iterator[bytes]:
        for path, member in self._members:
            yield _header(member)
            if member.isfile():
                size = 0
                for chunk in read_chunks(path):
                    size += len(chunk)
                    if size <= member.size:
                        yield chunk
                if size != member.size:
                    raise Refusal(
                        ErrorCode.INVALID_DATASET,
                        f"{path} changed while it was being uploaded.",
                        hint="Submit again once nothing is writing to the folder.",
                    )
                yield bytes(_padding(member))


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed. Hidden entries, such as `.git` and `.env`, stay on this machine."""
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if path.resolve() not in above:
                yield path
                yield from walk(path, above)
        elif path.is_file() or not path.exists():
            yield path


def _member(path: Path, folder: Path) -> tarfile.TarInfo:
    member = tarfile.TarInfo(path.relative_to(folder).as_posix())
    if path.is_dir():
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    else:
        member.size = path.stat().st_size  # A broken link fails here, by name.
    return member


def _header(member: tarfile.TarInfo) -> bytes:
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def _padding(member: tarfile.TarInfo) -> int:
    return -member.size % tarfile.BLOCKSIZE
