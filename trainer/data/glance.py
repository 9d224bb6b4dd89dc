"""A first look at a job's data, by which tasks tell whether it is theirs."""

from contextlib import suppress
from functools import cache, cached_property, partial

from hubtune.errors import Refusal
from hubtune.orders import ValidateOrder
from hubtune.tables.table import Table

from .job_data import sources_of
from .records import RecordKind, Roles
from .source import Source


class Glance:
    def __init__(self, order: ValidateOrder) -> None:
        self.order = order

    @cached_property
    def source(self) -> Source:
        return next(sources_of(self.order))[1]

    def fitting(self, kind: type[RecordKind]) -> tuple[Table, Roles] | None:
        """The training table, if it is of this kind."""
        fitted = cache(partial(kind.fitting, self.source, given=self.order.spec.columns))
        with suppress(Refusal):
            found = kind.search(self.source, fitted)
            if found and (own := fitted(found.parts[0].path)) and not kind.may_be_classes(*own):
                return own
        return None
