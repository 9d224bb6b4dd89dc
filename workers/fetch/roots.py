"""The folders and bucket prefixes that jobs may read."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from hubtune.errors import ErrorCode, Refusal
from hubtune.guards.paths import is_readable
from hubtune.settings import Settings

_SCHEME_ALIASES = {"s3a": "s3", "gcs": "gs"}


def local_path(uri: str) -> Path | None:
    """The path that `uri` names on this machine, or None when it names another place."""
    if uri.lower().startswith("file:/"):
        path = uri[len("file:") :]
        if path.startswith("//"):
            host, slash, rest = path[2:].partition("/")
            if host.lower() not in ("", "localhost"):
                return None
            path = slash + rest
        return Path(unquote(path, errors="surrogateescape"))
    return None if "://" in uri else Path(uri)


def bucket_location(uri: str) -> str:
    """One spelling of a bucket URI, without a closing slash."""
    scheme, _, path = uri.partition("://")
    return f"{_SCHEME_ALIASES.get(scheme.lower(), scheme.lower())}://{path.rstrip('/')}"


class Roots:
    def __init__(self, settings: Settings, *, confined: bool) -> None:
        self._confined = confined
        self.folders, self._prefixes = _split(settings.data_roots)
        self.hidden, self._hidden_prefixes = _split(
            [str(settings.home), settings.artifact_location]
        )

    def check_path(self, path: Path) -> None:
        if not self._confined or is_readable(path, self.folders, self.hidden):
            return
        if is_readable(path, self.folders):
            raise Refusal(
                ErrorCode.PATH_NOT_ALLOWED,
                f"{path} is inside HUBTUNE_HOME or the artifact store, which jobs may not read.",
                hint="Upload it, or move it to another folder of HUBTUNE_DATA_ROOTS.",
            )
        raise _outside(str(path))

    def check_location(self, location: str) -> None:
        if self._confined and (self.hides(location) or not _is_under(location, self._prefixes)):
            raise _outside(location)

    def hides(self, location: str) -> bool:
        return self._confined and _is_under(location, self._hidden_prefixes)


def _split(entries: Sequence[str]) -> tuple[list[Path], list[str]]:
    folders = [path.expanduser().resolve() for entry in entries if (path := local_path(entry))]
    return folders, [bucket_location(entry) for entry in entries if not local_path(entry)]


def _is_under(location: str, prefixes: Sequence[str]) -> bool:
    return any(f"{location}/".startswith(f"{prefix.removesuffix('/')}/") for prefix in prefixes)


def _outside(name: str) -> Refusal:
    return Refusal(
        ErrorCode.PATH_NOT_ALLOWED,
        f"{name} is, or leads, outside the places that jobs may read.",
        hint="Upload it, or have the operator add its folder or prefix to HUBTUNE_DATA_ROOTS.",
    )
