"""KerasHub's built-in preset names, such as `bert_tiny_en_uncased`. Each is a Kaggle model."""

import ast
import difflib
import importlib.util
import os
import re
from functools import cache
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal

from ..fetcher import Fetcher, InputUri
from . import kaggle, local


def claims(wanted: InputUri) -> bool:
    return wanted.is_model and bool(re.fullmatch(r"\w[\w.-]*", wanted.uri))


def fetch(wanted: InputUri, fetcher: Fetcher) -> Path:
    if not fetcher.confined and os.path.exists(wanted.uri):  # noqa: PTH110 (any length of name)
        return local.fetch(wanted, fetcher)
    handles = preset_handles()
    if wanted.uri in handles:
        return kaggle.fetch(InputUri(handles[wanted.uri], is_model=True), fetcher)
    close = difflib.get_close_matches(wanted.uri, handles)
    raise Refusal(
        ErrorCode.NOT_FOUND,
        f"{wanted.uri} is not a KerasHub preset, a URI or a model's path.",
        hint=(f"The nearest presets are {', '.join(close)}. " if close else "")
        + "A model on Hugging Face is hf://OWNER/NAME.",
    )


@cache
def preset_handles() -> dict[str, str]:
    """Read from the installed KerasHub's source, because importing it imports TensorFlow."""
    package = importlib.util.find_spec("keras_hub")
    if package is None or package.origin is None:
        return {}
    handles = {}
    for file in Path(package.origin).parent.glob("src/models/**/*_presets.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            for name, preset in _items(node).items():
                if isinstance(handle := _items(preset).get("kaggle_handle"), ast.Constant):
                    handles[name] = str(handle.value)
    return handles


def _items(node: ast.AST) -> dict[str, ast.expr]:
    if not isinstance(node, ast.Dict):
        return {}
    pairs = zip(node.keys, node.values, strict=True)
    return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}
