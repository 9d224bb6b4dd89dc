"""A spec as people type it: in a YAML or JSON file, in `--set` and in `--search`."""

import json
import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Hyperparameters, JobSpec
from hubtune.wording import quoted

MAX_FILE_BYTES = 4 * 2**20

_TEXT_FIELDS = ("name", "encoding", "model", "dataset", "preprocessor", "tags", "exports")
_LIST_FIELDS = ("tags", "exports")
_SWEEP_SECTIONS = ("job", "search")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)


def read_spec(name: str) -> dict[str, Any]:
    """From a file, or from standard input if `name` is `-`."""
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError("it is too large to be a spec")
        try:
            spec = json.loads(content, object_pairs_hook=_mapping, parse_constant=str)
        except (json.JSONDecodeError, UnicodeDecodeError):
            if name.lower().endswith(".json"):
                raise
            spec = _from_yaml(yaml.compose(content, yaml.SafeLoader), None, [MAX_FILE_BYTES // 8])
        if not isinstance(spec, dict):
            raise ValueError("it should map fields to values, as in `model: ...`")
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise _unreadable(name, f"{error.problem}{line}") from error
    except OSError as error:
        raise _unreadable(name, error.strerror) from error
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise _unreadable(name, str(error).splitlines()[0]) from error
    return spec


def _unreadable(name: str, reason: str | None) -> Refusal:
    return Refusal(ErrorCode.INVALID_REQUEST, f"Cannot read the spec {name}: {reason}.")


def _mapping(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"`{key}` is given twice")
        mapping[key] = value
    return mapping


def _from_yaml(node: yaml.Node | None, field: str | None, room: list[int]) -> Any:
    """PyYAML's own types would make `no` false, `007` seven and `3e-5` a text."""
    room[0] -= 1
    if room[0] < 0:
        raise ValueError("its aliases make it too large to be a spec")
    match node:
        case yaml.MappingNode():
            pairs = ((str(key.value), value) for key, value in node.value)
            outer = None if field in _SWEEP_SECTIONS else field
            return _mapping((key, _from_yaml(value, outer or key, room)) for key, value in pairs)
        case yaml.SequenceNode():
            return [_from_yaml(each, field, room) for each in node.value]
        case yaml.ScalarNode():
            is_text = node.style or (field in _TEXT_FIELDS and not node.tag.endswith(":null"))
            return node.value if is_text else _scalar(node.value)
    return None


def assign(spec: dict[str, Any], assignment: str) -> None:
    """Apply `KEY=VALUE`. Dots nest, a hyperparameter needs no prefix, and VALUE is JSON or text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if key == "label_separator":  # It may be a space.
        text = text or assignment.partition("=")[2]
    if not (key and equals):
        raise ValueError(f"{assignment!r} is not KEY=VALUE.")
    path = key.split(".")
    path[0] = path[0].replace("-", "_")
    # A misspelt name goes where its nearest one lives, for the server to suggest that one.
    names = [*JobSpec.model_fields, *Hyperparameters.model_fields]
    nearest = get_close_matches(path[0], names, n=1)
    if nearest and nearest[0] in Hyperparameters.model_fields:
        path.insert(0, "hyperparameters")
    if len(path) > 3:  # Further dots belong to a class name.
        path[2:] = [".".join(path[2:])]
    target = spec
    for part in path[:-1]:
        if not isinstance(target.get(part), dict):
            target[part] = {}
        target = target[part]
    target[path[-1]] = _value(key, text)


def searched_values(field: str, text: str) -> Any:
    """`A,B,C` or `[A, B, C]` are choices, and `MIN..MAX` or `MIN..MAX:log` is a range."""
    text = text.strip()
    if text.startswith(("[", "{")):
        return _structure(field, text)
    if field == "model" or ".." not in text:
        parts = [part.strip() for part in text.split(",") if part.strip()]
        return parts if field == "model" else [*map(_scalar, parts)]
    ends = text.removesuffix(":log")
    least, _, most = (_scalar(part.strip()) for part in ends.partition(".."))
    # In 0...5, the dot that is left over could belong to either end.
    if "..." in text or {type(least), type(most)} - {int, float}:
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"Cannot read the range {quoted(text)} of `{field}`.",
            param=f"search.{field}",
            hint="Write MIN..MAX, as in 2..6, or MIN..MAX:log, as in 1e-5..1e-3:log.",
        )
    return {"min": least, "max": most, "log": ends != text}


def _value(key: str, text: str) -> Any:
    if key in _TEXT_FIELDS and key not in _LIST_FIELDS:
        return text or None
    if text.startswith(("[", "{", '"')):
        return _structure(key, text)
    if key in _LIST_FIELDS:
        return [part.strip() for part in text.split(",") if part.strip()]
    return _scalar(text)


def _structure(key: str, text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        try:  # A shell strips the quotes from ["a","b"].
            return _from_yaml(yaml.compose(text, yaml.SafeLoader), key, [len(text) * 8])
        except (ValueError, yaml.YAMLError):
            return text


def _scalar(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    return _CONSTANTS.get(text.lower(), text)
