"""Numbers as people write them, and which columns of them are measurements."""

import re
from collections.abc import Collection, Iterable

from hubtune.errors import ErrorCode, Refusal
from hubtune.wording import quoted

_UNIT = re.compile(r"\s*([$€£¥₹%])\s*")
_PLAIN = {0x2212: "-"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
"""The true minus sign, and full-width characters."""
_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")
"""As accountants write it."""
_LONGEST = 60
_GREATEST = 1e30
"""An export's float32 must hold it."""
_MOST_FRACTIONAL_CLASSES = 10
_FEWEST_WHOLE_MEASUREMENTS = 21


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    gap = f"[{other} \u00a0\u202f\u2009'\u2019]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"  # Or in lakhs.
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?\d)(?P<whole>\d*|{grouped})"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<power>[eE][-+]?\d+)?"
    )


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def number_of(text: str, mark: str) -> float | None:
    """None if it is no number with this decimal mark. A currency or percent sign is dropped."""
    if len(text := text.strip()) > _LONGEST:
        return None
    bare = _NEGATIVE.sub(r"-\1\2", text.translate(_PLAIN))
    if (unit := _UNIT.search(bare)) and (unit.end() == len(bare) or bare[: unit.start()] in "-+"):
        bare = bare[: unit.start()] + bare[unit.end() :]
    if not (found := _GRAMMARS[mark].fullmatch(bare)):
        return None
    whole = "".join(filter(str.isdecimal, found["whole"]))
    value = float(f"{found['sign']}{whole}.{found['fraction'] or 0}{found['power'] or ''}")
    return value if abs(value) <= _GREATEST else None


def any_reading(text: str) -> float | None:
    """A lone mark is taken for a decimal one."""
    readings = (number_of(text, mark) for mark in (",." if "," in text else ".,"))
    return next((each for each in readings if each is not None), None)


def mostly_numbers(labels: Collection[str]) -> bool:
    """Measurements often have an "NA" among them."""
    return sum(any_reading(each) is not None for each in labels) >= 0.9 * len(labels) > 0


def has_fractions(labels: Iterable[str]) -> bool:
    return any((any_reading(each) or 0) % 1 for each in labels)


def are_measurements(labels: Collection[str], examples: int) -> bool:
    """`labels` are a column's distinct values, which are mostly numbers."""
    mostly_distinct = len(labels) * 2 > examples
    if has_fractions(labels):
        return mostly_distinct or len(labels) > _MOST_FRACTIONAL_CLASSES
    return mostly_distinct and len(labels) >= _FEWEST_WHOLE_MEASUREMENTS


def decimal_mark_of(labels: Iterable[str], column: str) -> str:
    """The one that all of a column's numbers allow."""
    proofs: dict[str, str] = {}
    doubtful = None
    for label in labels:
        point, comma = number_of(label, "."), number_of(label, ",")
        if (point is None) != (comma is None):
            proofs.setdefault("," if point is None else ".", label)
        elif point != comma:
            doubtful = doubtful or f"{quoted(label)}, which could be {point:.12g} or {comma:.12g}"
    if len(proofs) > 1:
        problem = f"mixes decimal marks, as in {quoted(proofs['.'])} and {quoted(proofs[','])}"
        more = " Rows that have the other mark are then skipped."
    elif doubtful and not proofs:
        problem, more = f"does not tell its decimal mark. It holds {doubtful}", ""
    else:
        return next(iter(proofs), ".")
    raise Refusal(
        ErrorCode.INVALID_LABELS,
        f"The label column {column} {problem}.",
        param="decimal_mark",
        hint=f'Set `decimal_mark` to "." or ",".{more}',
    )


def check_one_unit(labels: Iterable[str], column: str) -> None:
    """A spreadsheet's 50% beside a plain 0.5 is as much a mix as dollars beside euros."""
    units = {
        unit[1] if (unit := _UNIT.search(each)) else "": each
        for each in labels
        if any_reading(each)
    }
    if len(units.keys() - {""}) > 1 or {"", "%"} <= units.keys():
        raise Refusal(
            ErrorCode.INVALID_LABELS,
            f"The label column {column} mixes units: {' and '.join(map(quoted, units.values()))}.",
            param="columns.label",
            hint="Write all of its numbers in one unit.",
        )
