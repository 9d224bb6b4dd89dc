"""Which columns of a table hold what a language model reads, and what it should write."""

from typing import Any, NamedTuple

from hubtune.spec import Columns
from hubtune.tables import names
from hubtune.tables.table import Table

from ..columns import Column, ColumnFinder, check_has_rows, named
from ..split_column import split_column
from .chats import ChatRoles, whole_chats, with_earlier_turns


class Roles(NamedTuple):
    sources: list[Column]
    target: Column
    guessed: bool = False
    """Only their order told them apart."""

    @property
    def used(self) -> list[Column | None]:
        return [*self.sources, self.target]

    def as_used(self) -> dict[str, Any]:
        keys = [column.key for column in self.sources]
        return {"source": keys if len(keys) > 1 else keys[0], "target": self.target.key}


def find_roles(table: Table, given: Columns, *, reads_chats: bool) -> Roles | ChatRoles:
    check_has_rows(table)
    finder = ColumnFinder(table)
    if chats := whole_chats(finder, given):
        return chats
    roles = _source_and_target(finder, given)
    if roles.guessed or (given.source is not None and given.target is not None):
        return roles
    chats = with_earlier_turns(finder, roles.sources, roles.target)
    # A model that reads no chats can still read a prompt, but Alpaca's turns must not go missing.
    is_alpaca = roles.sources[0].plain_name == "instruction"
    return chats if chats and (reads_chats or is_alpaca) else roles


def _source_and_target(finder: ColumnFinder, given: Columns) -> Roles:
    keys = given.source if isinstance(given.source, list) else [given.source]
    sources = [finder.given(key, "source") for key in keys if key is not None]
    target = None if given.target is None else finder.given(given.target, "target")
    if target in sources:
        raise finder.refusal(f"cannot use {target} as both the source and the target", "target")
    taken = [*sources, target, split_column(finder, [*sources, target])]
    free = [column for column in finder.every if column not in taken and not column.is_index]
    free = _without_provenance(free)

    if usual := None if sources or target else _usual_set(free):
        return usual
    free = [column for column in free if column.values]
    sources = sources or _by_name(finder, free, names.SOURCE, "source")
    targets = [target] if target else _by_name(finder, free, names.TARGET, "target")
    rest = [column for column in free if column not in [*sources, *targets]]
    if not (sources or targets) and len(rest) == 2:
        return Roles(rest[:1], rest[1], guessed=True)
    if not (sources and targets) and (len(rest) != 1 or not (sources or targets)):
        role = "target" if sources else "source"
        raise finder.refusal(f"has no column that is clearly the {role}", role)
    return Roles(sources or rest, (targets or rest)[0])


def _without_provenance(free: list[Column]) -> list[Column]:
    """Beside another source, `source` often says only where each row came from."""

    def says_where(column: Column) -> bool:
        links = all(str(cell).startswith("http") for cell in column.values)
        return column.plain_name == "source" and (
            links or column.distinct * 2 <= len(column.values)
        )

    rest = [column for column in free if not says_where(column)]
    return rest if named(rest, names.SOURCE) else free


def _usual_set(free: list[Column]) -> Roles | None:
    by_name = {column.plain_name: column for column in free}
    for sources, targets in names.SOURCES_AND_TARGETS:
        if by_name.keys() >= set(sources) and (found := [*filter(None, map(by_name.get, targets))]):
            return Roles([by_name[name] for name in sources], found[0])
    return None


def _by_name(
    finder: ColumnFinder, free: list[Column], usual: tuple[str, ...], role: str
) -> list[Column]:
    if len(found := named(free, usual)) > 1:
        raise finder.refusal(f"has several columns that could be the {role}", role)
    return found
