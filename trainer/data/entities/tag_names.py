"""The names of tags that a data set keeps as numbers."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from hubtune.errors import ErrorCode
from hubtune.tables.table import Table
from hubtune.wording import quoted

from ..job_data import Piece
from .tags import OUTSIDE

NAME_FILES = (
    *("label.json", "labels.json", "label2id.json", "id2label.json", "tags.json"),
    *("labels.txt", "tags.txt", "classes.txt", "dataset_info.json"),
)


def listed_names(piece: Piece, column: str) -> dict[str, str] | None:
    """From a file beside the table, or at the top of the data set."""
    for folder in (piece.path.parent, piece.source.folder):
        for path in (folder / name for name in NAME_FILES):
            if (
                path.is_file()
                and piece.source.may_read(path)
                and (names := _read(piece, path, column))
            ):
                return names
    return None


def _read(piece: Piece, path: Path, column: str) -> dict[str, str]:
    with closing(piece.source.file(path).lines()) as lines:
        content = "".join(lines)
    found: Any = [each.strip() for each in content.strip().splitlines()]
    if all(len(each.split()) == 2 and any(map(str.isdecimal, each.split())) for each in found):
        found = dict(each.split() for each in found)
    if path.suffix == ".json":
        found = None
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            whole = json.loads(content)
            is_info = path.name == "dataset_info.json"
            found = whole["features"][column]["feature"]["names"] if is_info else whole
    if isinstance(found, list):
        return {str(number): str(name) for number, name in enumerate(found)}
    pairs = (
        [(str(key), str(value)) for key, value in found.items()] if isinstance(found, dict) else []
    )
    return dict(pair if pair[0].isdecimal() else pair[::-1] for pair in pairs)


def check_names(names: Mapping[str, str], sample: list[list[int]], table: Table) -> None:
    """Names that were sorted afterwards would make an entity of nearly every word."""
    counts = Counter(each for row in sample for each in row)
    for number, count in counts.most_common(1) if OUTSIDE in names.values() else ():
        name = names.get(str(number), OUTSIDE)
        if name.startswith(("B-", "I-")) and count > 0.7 * counts.total():
            raise table.file.refusal(
                f"has the tag {number} on most words, but calls it {quoted(name)}, not {OUTSIDE}",
                "List the tags' names in the order of their numbers.",
                ErrorCode.INVALID_LABELS,
            )


def usual_names(sample: list[list[int]], table: Table) -> Mapping[str, str]:
    """0 outside, then a beginning and an inside for each type, if the rows bear that out."""
    steps = {step for row in sample for step in pairwise([0, *row])}
    insides = [(before, own) for before, own in steps if own > 0 and own % 2 == 0]
    if not insides or any(before not in (own, own - 1) for before, own in insides):
        raise table.file.refusal(
            "has numbers as its tags, and nothing says what they stand for",
            "Put labels.txt beside it, with a tag on each line: O, B-PER, I-PER and so on, in the "
            "order of their numbers.",
            ErrorCode.INVALID_LABELS,
        )
    tags = (f"{prefix}-{first}" for first in range(1, 2_000, 2) for prefix in "BI")
    return {str(number): tag for number, tag in enumerate([OUTSIDE, *tags])}
