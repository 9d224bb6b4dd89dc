"""Whether a column's cells join several labels, as in `bug#refund`, or only name classes."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise

from hubtune.errors import ErrorCode, Refusal
from hubtune.wording import quoted

from .numbers import any_reading, mostly_numbers

SEPARATORS = ",;|#"
_WHOLE = re.compile(r"0|[1-9]\d*")


class _Joining:
    """What a column would hold if `separator` joined its labels."""

    def __init__(self, labels: Collection[str], separator: str) -> None:
        self.separator = separator
        self._labels = labels
        split = {
            label: [part for each in label.split(separator) if (part := each.strip().casefold())]
            for label in labels
        }
        self.joined = {label: parts for label, parts in split.items() if len(parts) > 1}
        self._alone = {parts[0] for parts in split.values() if len(parts) == 1}
        self._holders: dict[str, set[str]] = defaultdict(set)
        for label, parts in self.joined.items():
            for part in parts:
                self._holders[part].add(label)

    def proof(self) -> str | None:
        """A cell whose parts all stand alone elsewhere."""
        found = (one for one, parts in self.joined.items() if self._alone.issuperset(parts))
        return next(found, None)

    def moved(self) -> str | None:
        """A cell with a later part that comes first elsewhere."""
        firsts = {parts[0] for parts in self.joined.values()}
        cells = self.joined.items()
        return next((one for one, (first, *rest) in cells if firsts & set(rest) - {first}), None)

    def are_combinations(self) -> bool:
        """Far more cells than parts, and no part in them all, as "to" is in "Czech to Welsh"."""
        cells, holders = len(self.joined), self._holders.values()
        return cells > 2 * len(holders) and all(len(each) < cells for each in holders)

    def sign(self) -> str | None:
        """A cell with a part that moves about, as the parts of "Portland, Maine" do not."""
        if moved := self.moved():
            return moved
        followed: dict[str, set[str]] = defaultdict(set)
        for label, (first, *rest) in self.joined.items():
            for part in rest if first in self._alone else ():
                followed[part].add(first)
                if len(followed[part]) > 1:
                    return label
        return None

    def doubt(self) -> str | None:
        """A cell in which the separator may belong to a name."""
        if self.separator == "#":
            return next((one for one in self._labels if one.strip().endswith("#")), None)
        spaced = [label for label in self.joined if f"{self.separator} " in label]
        if self.separator == "|":
            return None
        for label in spaced:
            parts = self.joined[label]
            has_stranger = not self._alone.issuperset(parts)
            if len(self.joined) == 1 or (has_stranger and 2 * len(spaced) < len(self.joined)):
                return label
            for one, other in pairwise(parts):
                if one not in self._alone and self._holders[one] == self._holders[other]:
                    return label
        return None

    def could_be_class_numbers(self) -> bool:
        """As "4,27" could. Nobody lists a label twice, or writes it as 05."""
        cells = self.joined.values()
        if not all(
            len(set(each)) == len(each) and all(map(_WHOLE.fullmatch, each)) for each in cells
        ):
            return False
        return 2 * sum(map(self._alone.issuperset, cells)) > len(cells)


def _are_decimal(commas: _Joining, column: str) -> bool:
    """In a column of digits, "4,27" is settled by the other cells, such as "4,05" or "3,4,27"."""
    has_lists = any(
        any_reading(label) is None and all(map(_WHOLE.fullmatch, parts))
        for label, parts in commas.joined.items()
    )
    if has_lists == commas.could_be_class_numbers():
        return not has_lists
    raise Refusal(
        ErrorCode.INVALID_LABELS,
        f"In the label column {column}, {quoted(next(iter(commas.joined)))} could be one number "
        "or several labels.",
        param="label_separator",
        hint='Set `label_separator` to "," for several labels, or `decimal_mark` to learn a '
        "number. To train on each value as a class, set `task`.",
    )


def _check_spaces(labels: Collection[str], column: str, *, are_several: bool) -> None:
    """Contests join tags with spaces. But so many names hold one that it is never assumed."""
    spaces = _Joining(labels, " ")
    example = (spaces.proof() or spaces.sign()) if are_several else spaces.moved()
    if example and (are_several or (spaces.are_combinations() and not mostly_numbers(labels))):
        raise Refusal(
            ErrorCode.INVALID_LABELS,
            f"In the label column {column}, {quoted(example)} could be one name, or several labels "
            "joined by spaces.",
            param="label_separator",
            hint='If spaces part labels, set `label_separator` to " ". If each cell is one name, '
            + (
                "set it to a character that no name holds."
                if are_several
                else "set `multi_label` to false."
            ),
        )


def separator_of(labels: Collection[str], column: str, *, are_several: bool) -> str | None:
    """None if nothing is joined. `are_several` says that the job asks for several labels."""
    tried = [each for one in SEPARATORS if (each := _Joining(labels, one)).joined]
    if not are_several and mostly_numbers(labels):
        commas = next((each for each in tried if each.separator == ","), None)
        if commas and _are_decimal(commas, column):
            tried.remove(commas)
    proven = [each for each in tried if each.proof()]
    likely = proven or [each for each in tried if each.sign()] or (tried if are_several else [])
    if not likely:
        _check_spaces(labels, column, are_several=are_several)
        return None
    first = likely[0]
    doubt = first.doubt()
    if len(likely) == 1 and not doubt and (proven or are_several):
        return first.separator
    example = doubt or first.proof() or first.sign() or next(iter(first.joined))
    raise Refusal(
        ErrorCode.INVALID_LABELS,
        f"In the label column {column}, {quoted(example)} could be one name, or several labels "
        f'joined by "{first.separator}".',
        param="label_separator",
        hint=f'If "{first.separator}" always parts labels, set `label_separator` to it. If each '
        "cell is one class, set `multi_label` to false. If only some names hold it, join the "
        "labels with another character, and set `label_separator` to that.",
    )
