"""Telling users which extra a command needs, and how to install it."""

import json
import shlex
import sys
from importlib.metadata import distribution
from importlib.util import find_spec

_MODULES = {
    "server": ("fastapi", "uvicorn", "sqlalchemy", "alembic", "celery", "prometheus_client"),
    "worker": ("tensorflow", "keras_hub", "sklearn", "sqlalchemy", "celery", "duckdb"),
}


def is_installed(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require(*extras: str) -> None:
    if missing := ",".join(extra for extra in extras if not is_installed(extra)):
        from hubtune.errors import ErrorCode, HubtuneError  # Here, to keep `--help` quick.

        raise HubtuneError(
            ErrorCode.MISSING_EXTRA,
            f"This command needs hubtune[{missing}], which is not installed.",
            hint=f"Install it with: {install_line(missing)}",
        )


def install_line(extras: str) -> str:
    """Names the checkout, wheel or git URL that this copy came from: hubtune is on no registry."""
    origin = json.loads(distribution("hubtune").read_text("direct_url.json") or "{}")
    url = origin.get("url", "file:///path/to/hubtune")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    requirement = f"{url}[{extras}]" if editable else f"hubtune[{extras}] @ {url}"
    return shlex.join([sys.executable, "-m", "pip", "install", *editable, requirement])
