"""Lists and objects that were saved in a text cell, as JSON or as Python and NumPy print them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from hubtune.tables.json_records import as_cell
from hubtune.tables.table import ABSENT, Cell, Unquoted

_PRINTED = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.]*+|\])(?P<gap>\s++(?=['"\d\[-]))?"""
    r"|\barray(?=\()|,\s*+dtype=[^)]*+"
)


def structured(cell: Cell) -> Cell:
    """Any other cell comes back as it is."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return as_cell(json.loads(text, parse_int=Unquoted, parse_float=Unquoted))
    # NumPy puts no commas between items, and Python would join two such strings into one.
    source = _PRINTED.sub(lambda found: (found["item"] or "") + "," * bool(found["gap"]), text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            plain = json.dumps(ast.literal_eval(source))
        return as_cell(json.loads(plain, parse_int=Unquoted, parse_float=Unquoted))
    return cell


def as_written(cell: Any) -> Any:
    """With its numbers, truths and nulls back, which a cell holds as texts."""
    if isinstance(cell, list):
        return [*map(as_written, cell)]
    if isinstance(cell, dict):
        return {key: as_written(each) for key, each in cell.items() if each is not ABSENT}
    return json.loads(cell or "null") if isinstance(cell, Unquoted) else cell
