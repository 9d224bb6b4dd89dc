"""Paths and `file://` URIs on the worker's own disk."""

import os
import re
import stat
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal

from ..archives import is_archive
from ..fetcher import Fetcher, InputUri
from ..folders import walk
from ..model_files import find_model, is_model_file
from ..roots import local_path


def claims(wanted: InputUri) -> bool:
    return wanted.scheme in ("", "file")


def fetch(wanted: InputUri, fetcher: Fetcher) -> Path:
    path = _absolute(wanted, fetcher)
    fetcher.roots.check_path(path)
    try:
        status = path.stat()
    except PermissionError as error:
        raise _unreadable(path) from error
    except (OSError, ValueError) as error:
        raise Refusal(
            ErrorCode.NOT_FOUND,
            f"{path} does not exist{' on the worker' if fetcher.confined else ''}.",
            hint=_other_readings(wanted) or "Check the path, or upload the files.",
        ) from error
    try:
        if stat.S_ISDIR(status.st_mode):
            return _folder(path.resolve(), wanted, fetcher)
        if not stat.S_ISREG(status.st_mode):
            message = f"{path} is neither a file nor a folder."
            raise Refusal(ErrorCode.INVALID_URI, message, hint="Save its content to a file.")
        path = path.parent.resolve() / path.name  # A link keeps its own name and neighbours.
        if wanted.is_model and is_model_file(path.name):
            return _folder(path.parent, wanted, fetcher)
        if not is_archive(path):
            return path
    except PermissionError as error:
        raise _unreadable(error.filename or path) from error
    version = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    with fetcher.slot(f"file {path}") as slot:
        return slot.find(version) or slot.keep(version, fetcher.unpacked(path, slot))


def _absolute(wanted: InputUri, fetcher: Fetcher) -> Path:
    path = local_path(wanted.uri)
    if path is None or "\0" in str(path):
        raise Refusal(
            ErrorCode.INVALID_URI,
            f"{wanted.uri} is not a path on this machine.",
            hint="A file URI has three slashes: file:///data/photos.",
        )
    if not fetcher.confined:
        return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises on ~name)
    if not path.is_absolute():
        raise Refusal(
            ErrorCode.INVALID_URI,
            f"{wanted.uri} is neither a URI nor an absolute path.",
            hint=_other_readings(wanted)
            or "Give the whole path on the server, or upload the files; the SDK and CLI do that.",
        )
    return path


def _folder(folder: Path, wanted: InputUri, fetcher: Fetcher) -> Path:
    fetcher.roots.check_path(folder)
    if not os.access(folder, os.R_OK | os.X_OK):
        raise _unreadable(folder)
    if wanted.is_model:  # The trainer checks a data set's links as it reads them.
        folder = find_model(folder, wanted.shown)
        for path in walk(folder, fetcher.roots.check_path):
            fetcher.progress.check()
            if not os.access(path, os.R_OK):
                raise _unreadable(path)
    return folder


def _other_readings(wanted: InputUri) -> str | None:
    if wanted.is_model and re.fullmatch(r"\w[\w-]*/\w[\w.@-]*", wanted.uri):
        return f"For the model on Hugging Face, write hf://{wanted.uri}."
    if wanted.is_model and re.fullmatch(
        r"[\w-]+/[\w.-]+/(keras|tensorflow\d)/.+", wanted.uri, re.I
    ):
        return f"For the model on Kaggle, write kaggle://{wanted.uri}."
    return None


def _unreadable(path: Path | str) -> Refusal:
    return Refusal(
        ErrorCode.ACCESS_DENIED,
        f"The worker's user may not read {path}.",
        hint="Change its permissions, or upload it.",
    )
