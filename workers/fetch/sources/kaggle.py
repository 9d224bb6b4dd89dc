"""Kaggle Models: `kaggle://OWNER/MODEL/FRAMEWORK/VARIATION[/VERSION]`, and their pages' URLs."""

import base64
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubtune.errors import ErrorCode, Refusal

from ..cache import CacheSlot
from ..download import HttpRefusal, Request, unexpected_answer
from ..fetcher import Fetcher, InputUri

_FRAMEWORKS = {
    "tensorflow1": "MODEL_FRAMEWORK_TENSOR_FLOW_1",
    "tensorflow2": "MODEL_FRAMEWORK_TENSOR_FLOW_2",
    "keras": "MODEL_FRAMEWORK_KERAS",
    "transformers": "MODEL_FRAMEWORK_TRANSFORMERS",
}
_HANDLE = re.compile(
    r"([\w.-]+)/([\w.-]+)/(?:frameworks/)?(\w+)/(?:variations/)?([\w.-]+)"
    r"(?:/(?:versions/)?(\d{1,9}))?(?:/download)?"
)


@dataclass(frozen=True)
class Handle:
    owner: str
    model: str
    framework: str
    variation: str
    version: int | None

    def __str__(self) -> str:
        version = f"/{self.version}" if self.version else ""
        return f"kaggle://{self.owner}/{self.model}/{self.framework}/{self.variation}{version}"


def claims(wanted: InputUri) -> bool:
    return wanted.is_model and _path(wanted) is not None


def canonical_handle(wanted: InputUri) -> str | None:
    """The `kaggle://` form of any spelling, or None for another source's handle."""
    return str(parse(wanted)) if claims(wanted) else None


def parse(wanted: InputUri) -> Handle:
    match = _HANDLE.fullmatch(_path(wanted) or "")
    if not match or match[3] == "frameworks":
        raise Refusal(
            ErrorCode.INVALID_URI,
            f"{wanted.shown} does not name one variation of a Kaggle model.",
            hint="Choose a framework and a variation on the model's page and copy that URL, or "
            "write kaggle://OWNER/MODEL/FRAMEWORK/VARIATION/VERSION.",
        )
    owner, model, framework, variation, version = match.groups()
    if framework.lower() not in _FRAMEWORKS:
        raise Refusal(
            ErrorCode.INVALID_MODEL,
            f"{wanted.shown} is a {framework} model, which cannot be fine-tuned here.",
            hint="On its page, choose TensorFlow 2, TensorFlow 1, Keras or Transformers.",
        )
    return Handle(owner, model, framework.lower(), variation, int(version) if version else None)


def fetch(wanted: InputUri, fetcher: Fetcher) -> Path:
    handle = parse(wanted)

    def refresh(slot: CacheSlot) -> Path:
        version = handle.version or _current_version(handle, fetcher)
        request = _call("DownloadModelInstanceVersion", handle, versionNumber=version)
        return fetcher.download(request, slot, version=str(version))

    key = f"{_endpoint()} {handle}"
    try:
        return fetcher.cached(wanted, key, refresh, is_final=lambda _: bool(handle.version))
    except HttpRefusal as refusal:
        if refusal.code == ErrorCode.NOT_FOUND:
            message, hint = f"Kaggle has no {handle}.", "Check the variation and the version."
        elif refusal.code == ErrorCode.ACCESS_DENIED:
            message = f"Kaggle denies access to {handle}."
            hint = (
                "Check the handle, accept the model's terms on its page, and set KAGGLE_API_TOKEN "
                "(or KAGGLE_USERNAME and KAGGLE_KEY) on the worker."
            )
        else:
            raise
        raise Refusal(refusal.code, message, hint=hint) from refusal


def _path(wanted: InputUri) -> str | None:
    if wanted.scheme == "kaggle":
        return wanted.uri.partition("://")[2].strip("/")
    path = wanted.on_site("kaggle.com")
    return path and re.sub(r"^(api/v1/)?models/", "", path)


def _current_version(handle: Handle, fetcher: Fetcher) -> int:
    request = _call("GetModelInstance", handle)
    match fetcher.downloader.get_json(request)[0]:
        case {"versionNumber": int(version)}:
            return version
        case {"code": int(status)} if 400 <= status < 500:  # Some errors come with status 200.
            raise HttpRefusal(request.url, status, {})
    raise unexpected_answer(request.url)


def _call(method: str, handle: Handle, **fields: Any) -> Request:
    body = {
        "ownerSlug": handle.owner,
        "modelSlug": handle.model,
        "framework": _FRAMEWORKS[handle.framework],
        "instanceSlug": handle.variation,
    }
    authorization = _authorization()
    return Request(
        f"{_endpoint()}/v1/models.ModelApiService/{method}",
        {"Authorization": authorization} if authorization else {},
        body | fields,
    )


def _endpoint() -> str:
    return (os.environ.get("KAGGLE_API_ENDPOINT") or "https://api.kaggle.com").rstrip("/")


def _authorization() -> str | None:
    """From the places where Kaggle's own client looks, in its order."""
    home = Path.home() / ".kaggle"
    token = os.environ.get("KAGGLE_API_TOKEN", "")
    token_file = token or home / "access_token"
    if os.path.isfile(token_file):  # noqa: PTH113 (Path's raises on a token too long for a name)
        token = Path(token_file).read_text("utf-8-sig")
    if token.strip():
        return f"Bearer {token.strip()}"
    name, key = os.environ.get("KAGGLE_USERNAME"), os.environ.get("KAGGLE_KEY")
    key_file = Path(os.environ.get("KAGGLE_CONFIG_DIR") or home) / "kaggle.json"
    if not (name and key) and key_file.is_file():
        try:
            saved = json.loads(key_file.read_bytes())
            name, key = saved["username"], saved["key"]
        except (ValueError, KeyError, TypeError):
            raise Refusal(
                ErrorCode.INVALID_SETTING,
                "The worker's kaggle.json has no username and key.",
                hint="Download it again from Kaggle's settings page, or remove it.",
            ) from None
    return f"Basic {base64.b64encode(f'{name}:{key}'.encode()).decode()}" if name and key else None
