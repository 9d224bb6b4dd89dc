"""A job's fields, as `help` shows them, and as the server takes them."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from hubtune.spec import JobSpec
from hubtune.views import JobView

Source = str | os.PathLike[str]
Method = TypeVar("Method", bound=Callable[..., Any])


def with_job_fields(method: Method) -> Method:
    """Lists the spec's fields before `**fields`, which also takes those of a newer server."""
    signature = inspect.signature(method)
    *named, rest = signature.parameters.values()
    fields = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in JobSpec.model_fields
        if name not in signature.parameters
    ]
    method.__signature__ = signature.replace(parameters=[*named, *fields, rest])  # type: ignore[attr-defined]
    return method


def as_json(value: Any) -> Any:
    match value:
        case JobView():
            return f"job://{value.id}"
        case BaseModel():
            return value.model_dump(mode="json", exclude_unset=True)
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return {str(name): as_json(each) for name, each in value.items()}
        case list() | tuple() | set():
            return [as_json(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers, from a sweep.


def changed(spec: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`hyperparameters` and `columns` change name by name. None brings back the default."""
    result = dict(spec)
    for name, value in changes.items():
        if isinstance(value, dict):
            merged = spec[name] | value if isinstance(spec.get(name), dict) else value
            value = {key: each for key, each in merged.items() if each is not None}
        result[name] = value
    return {name: value for name, value in result.items() if value is not None}
