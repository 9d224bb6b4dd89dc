"""A search space as people write it, and as the server takes it."""

from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

from pydantic import BaseModel

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import JobSpec

PREFIX = "hyperparameters."


def full_name(name: str) -> str:
    """A hyperparameter needs no prefix. A job's other fields are the server's to refuse."""
    name = name.strip().replace("-", "_")
    return name if "." in name or name in JobSpec.model_fields else PREFIX + name


def full_search(search: Any) -> dict[str, Any]:
    """Each field under its whole name, with its choices as a list."""
    if not isinstance(search, Mapping | None):
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            "`search` should map each setting to its choices or its range.",
            param="search",
            hint='For example, {"batch_size": [16, 32]}.',
        )
    space = {}
    for name, values in _unnested(search or {}):
        if (field := full_name(str(name))) in space:
            raise Refusal(
                ErrorCode.INVALID_REQUEST,
                f"`{field}` is searched twice.",
                param=f"search.{field}",
                hint="Give all of its choices in one list.",
            )
        space[field] = _as_list(values)
    return space


def _unnested(search: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for name, values in search.items():
        if name == "hyperparameters" and isinstance(values, Mapping):
            yield from values.items()
        else:
            yield name, values


def _as_list(values: Any) -> Any:
    if isinstance(values, str | Mapping | BaseModel) or not isinstance(values, Iterable):
        return values
    # A set's order changes from one run of Python to the next, and the trials would with it.
    return sorted(values, key=repr) if isinstance(values, AbstractSet) else [*values]
