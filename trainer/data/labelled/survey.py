"""A pass over the labels of all files, which tells classes from several labels and numbers."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import JobSpec
from hubtune.wording import listed, quoted

from ..collection import STAND_IN
from ..splitting import SplitName
from .labels import is_packed, items_of
from .numbers import are_measurements, has_fractions, mostly_numbers
from .separators import separator_of

Wanted = Literal["class", "labels", "number", "class or number"]


def wanted_by(spec: JobSpec) -> Wanted | None:
    """None where the job leaves it to the data."""
    several = [
        name
        for name, is_set in (
            ("multi_label", spec.multi_label),
            ("label_separator", spec.label_separator),
            ("columns.label", isinstance(spec.columns.label, list)),
        )
        if is_set
    ]
    is_number = spec.task in ("text_regression", "image_regression")
    rivals = {
        "`multi_label` is false": several and spec.multi_label is False,
        "`decimal_mark` is for a number": several and spec.decimal_mark,
        f"{spec.task} learns one number": several and is_number,
    }
    if why := next((why for why, applies in rivals.items() if applies), None):
        raise Refusal(
            ErrorCode.INVALID_LABELS,
            f"`{several[0]}` asks for several labels, but {why}.",
            param=several[0],
            hint="Leave one of the two out.",
        )
    if several:
        return "labels"
    if is_number or spec.decimal_mark:
        return "number"
    if spec.multi_label is False:
        return "class" if spec.task else "class or number"
    return None


class Survey(NamedTuple):
    counts: Counter[str]
    """Of the labels as they are written, without the empty ones."""
    lacks_test_labels: bool
    is_whole: bool


def survey_of(
    labels: Iterable[tuple[SplitName, str]], spec: JobSpec, most: int | None = None
) -> Survey:
    """It ends early once more than `most` distinct values have been seen."""
    counts: Counter[str] = Counter()
    in_test: Counter[str] = Counter()
    is_whole = True
    for split, label in labels:
        (in_test if split == "test" else counts)[label.strip()] += 1
        if most and len(counts) > most:
            is_whole = False
            break
    only = next(iter(in_test)) if len(in_test) == 1 and spec.test_dataset is None else None
    lacks = only is not None and (
        not only or items_of(only) == [] or (only not in counts and bool(STAND_IN.fullmatch(only)))
    )
    if not lacks:
        counts.update(in_test)
    del counts[""]
    return Survey(counts, lacks, is_whole)


def inferred(
    counts: Counter[str], spec: JobSpec, column: str, warnings: list[str]
) -> tuple[Wanted, str | None]:
    """What the column holds, and what joins its labels."""
    lists = [label for label in counts if len(set(items_of(label) or ())) > 1]
    if spec.multi_label is None and any(map(is_packed, lists)):
        return "labels", None
    plain = [label for label in counts if items_of(label) is None]
    if spec.task:  # That is the way to train on each value as a class, whatever it looks like.
        with suppress(Refusal):
            if lists or separator_of(plain, column, are_several=False):
                warnings.append(
                    f"Each value of {column} is one class, because `task` is set. For several "
                    "labels to an example, set `multi_label` to true."
                )
        return "class", None
    if spec.multi_label is None:
        if lists:
            return "labels", None
        if separator := separator_of(plain, column, are_several=False):
            return "labels", separator
    if mostly_numbers(counts):
        if are_measurements(counts, counts.total()):
            return "number", None
        if has_fractions(counts):
            warnings.append(
                f"The few values of {column} are classes: {listed(map(quoted, counts), 3)}. To "
                "learn them as a number, set `task` to text_regression or image_regression."
            )
    return "class", None
