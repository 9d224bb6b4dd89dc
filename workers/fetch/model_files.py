"""Where a model is among fetched files, and which of a repository's files it needs."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal

_MARKERS = ("saved_model.pb", "saved_model.pbtxt", "tfhub_module.pb", "config.json")
_SAVED_MODEL = re.compile(r"[^/]+\.pb(txt)?|(variables|assets|assets\.extra)/.+")
# What loading opens, besides the backbone's weights.
DESCRIPTIONS = re.compile(
    r"[^/]+\.(json|model)|vocab\.txt|merges\.txt|chat_template\.jinja|assets/.+"
    r"|additional_chat_templates/tool_use\.jinja|\d+_\w+/(config\.json|model\.safetensors)"
)
_SAFETENSORS_INDEX = "model.safetensors.index.json"
_WEIGHTS = (  # The first kind that a repository has is the one to take.
    re.compile(r"[^/]+\.weights\.h5"),
    re.compile(r"model\.safetensors"),
    re.compile(r"model[^/]*-\d+-of-\d+\.safetensors"),
)
_PICKLES = (".bin", ".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".joblib")


def is_model_file(name: str) -> bool:
    """Whether a path to this file stands for the model in its folder."""
    return name in _MARKERS or name.endswith((".safetensors", ".weights.h5"))


def needed_files(names: Collection[str], handle: str) -> list[str]:
    """Of a repository's files, those that loading reads. No pickle is among them."""
    safe = [name for name in names if not name.endswith(_PICKLES)]
    weights = next(filter(None, ([*filter(kind.fullmatch, safe)] for kind in _WEIGHTS)), [])
    if weights and "config.json" in names:
        unused = {_SAFETENSORS_INDEX} if weights == ["model.safetensors"] else set()
        return sorted({*weights, *filter(DESCRIPTIONS.fullmatch, safe)} - unused)
    if "saved_model.pb" in names:
        return sorted(filter(_SAVED_MODEL.fullmatch, names))
    if pickles := sorted(name for name in names if name.endswith(_PICKLES) and not weights):
        raise _only_pickles(handle, pickles[0])
    raise _no_model(handle, names)


def find_model(path: Path, handle: str) -> Path:
    """The folder that has the model at its root: `path`, or the one under wrapper folders."""
    if not path.is_dir():
        raise _no_model(handle, [path.name])
    found = list(_models_under(path, depth=5))
    if len(found) > 1:
        folders = ", ".join(str(folder.relative_to(path)) for folder in found[:8])
        raise Refusal(
            ErrorCode.INVALID_MODEL,
            f"{handle} holds {len(found)} models: {folders}.",
            hint="Name the folder of one of them, or pack that one alone.",
        )
    if not found:
        raise _no_model(handle, [child.name for child in path.iterdir()])
    names = sorted(child.name for child in found[0].iterdir())
    pickles = [name for name in names if name.endswith(_PICKLES)]
    if pickles and not any(name.endswith((".pb", ".safetensors", ".h5")) for name in names):
        raise _only_pickles(handle, pickles[0])
    return found[0]


def _models_under(folder: Path, depth: int) -> Iterator[Path]:
    if any((folder / marker).is_file() for marker in _MARKERS):
        yield folder
    elif depth:
        for child in sorted(folder.iterdir()):
            litter = child.name.startswith((".", "__MACOSX"))
            if child.is_dir() and not litter and not child.is_symlink():
                yield from _models_under(child, depth - 1)


def _only_pickles(handle: str, name: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_MODEL,
        f"{handle} has its weights only in {name}. Pickles are never loaded.",
        hint="Choose a model or revision that has model.safetensors.",
    )


def _no_model(handle: str, names: Collection[str]) -> Refusal:
    listed = ", ".join(sorted(names)[:8]) + (", ..." if len(names) > 8 else "")
    return Refusal(
        ErrorCode.INVALID_MODEL,
        f"{handle} is not a model: it holds {listed or 'nothing'}.",
        hint="A model is a folder or archive with saved_model.pb, or with config.json and weights "
        "as .safetensors or .weights.h5.",
    )
