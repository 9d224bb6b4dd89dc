"""Prepares a classifier's examples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from hubtune.orders import ValidateOrder
from hubtune.reports import DataReport


@dataclass(frozen=True)
class PreparedData:
    columns: dict[str, Any]
    report: DataReport


def prepare_labelled(
    order: ValidateOrder, kind: Literal["image", "text"], report: Callable[[str], None]
) -> PreparedData:
    raise NotImplementedError
