"""`upload://SHA256/FILE_NAME`: a file that `POST /datasets` put in the artifact store."""

import re
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal
from hubtune.store.files.uploads import key_of

from ..fetcher import Fetcher, InputUri


def claims(wanted: InputUri) -> bool:
    return wanted.scheme == "upload"


def fetch(wanted: InputUri, fetcher: Fetcher) -> Path:
    match = re.fullmatch(r"\w+://([0-9a-f]{64})/([^/]+)", wanted.uri)
    if not match or not match[2].strip(".") or len(match[2].encode()) > 255:
        raise Refusal(
            ErrorCode.INVALID_URI,
            f"{wanted.uri} is not an upload's URI.",
            hint="Use the `uri` that POST /datasets returned, unchanged.",
        )
    if fetcher.artifacts is None:
        raise Refusal(
            ErrorCode.INVALID_URI,
            f"{wanted.uri} is on a server, and this job runs without one.",
            hint="Give the file's path instead.",
        )
    sha256, name = match.groups()
    key = key_of(sha256, name)
    if not fetcher.artifacts.exists(key):
        message = f"There is no upload {wanted.uri}."
        raise Refusal(ErrorCode.NOT_FOUND, message, hint="Upload the file again.")
    with fetcher.slot(key) as slot:
        if content := slot.find(sha256):
            return content
        file = slot.scratch / "file" / name
        fetcher.artifacts.get(key, file, sha256=sha256)
        return slot.keep(sha256, fetcher.unpacked(file, slot))
