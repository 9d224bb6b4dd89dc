"""CoNLL's columns: a word to a line, and an empty line after each sentence."""

import re
from collections import Counter
from contextlib import closing
from itertools import islice, pairwise

from hubtune.tables.table import Cell, Row, Rows, Table, TableFile

from .tags import OUTSIDE, is_tag, parts_of

_LINES_JUDGED = 5_000
_LONGEST_LINE = 2_000
_DOCUMENT = "-DOCSTART-"


def read_conll(file: TableFile) -> Table | None:
    """A row for each sentence, with a list in each cell. None if the file is something else."""
    with closing(file.pieces(_LONGEST_LINE)) as pieces:
        head = [*islice(pieces, _LINES_JUDGED)]
    filled = [each for each in head if each.strip() and not each.startswith((_DOCUMENT, "#"))]
    by_tabs = 10 * sum("\t" in each.strip() for each in filled) >= 9 * len(filled)

    def fields(line: str) -> list[str]:
        parts = line.rstrip().split("\t") if by_tabs else re.split("[ \t]+", line.strip(" \t\n"))
        return [each.strip() for each in parts]

    widths = Counter(len(fields(each)) for each in filled)
    width = max(widths, key=widths.__getitem__, default=0)
    if width < 2 or 10 * widths[width] < 9 * len(filled):
        return None
    columns = [*zip(*(row for row in map(fields, filled) if len(row) == width), strict=True)]
    word_at = next(at for at in range(width) if at == width - 2 or not _is_numbering(columns[at]))
    has_gaps = any(not each.strip() for each in head)
    tagged = [at for at in range(word_at + 1, width) if _holds_tags(columns[at], has_gaps)]
    if not tagged or 2 * sum(" " in each for each in columns[word_at]) > len(filled):
        return None
    tagged = [at for at in tagged if {*columns[at][1:]} != {OUTSIDE}] or tagged
    is_parted_by_id = word_at > 0 and not has_gaps and _recurs(columns[0])
    types = [{parts_of(each)[1] for each in columns[at]} for at in tagged]
    # The last column may hold the entities that lie inside those of the one before.
    tag_at = tagged[-2] if tagged[1:] and len(types[-1] & types[-2]) > 1 else tagged[-1]
    is_prefixed = 20 * sum(map(is_tag, columns[tag_at])) >= 19 * len(columns[tag_at])

    def rows() -> Rows:
        words: list[list[str]] = []
        first, fault = 0, None
        with closing(file.lines()) as lines:
            for number, line in enumerate(lines, 1):
                own = fields(line)
                is_word = len(own) == width and (is_tag(own[tag_at]) or not is_prefixed)
                is_header = number == 1 and own[-1].lower() in file.known_names | {"tag", "ner"}
                if not line.strip() or line.startswith(_DOCUMENT):
                    yield from _sentence(first, words, fault)
                    words, first, fault = [], 0, None
                elif is_header or (line.startswith("#") and not is_word and not first):
                    continue
                else:
                    if is_parted_by_id and words and own[0] != words[-1][0]:
                        yield from _sentence(first, words, fault)
                        words, first, fault = [], 0, None
                    first = first or number
                    words.append(own)
                    if not is_word and not fault:
                        fault = f"line {number} is not a word with its tag, like the others"
        yield from _sentence(first, words, fault)

    names = [{word_at: "tokens", tag_at: "tags"}.get(at, "") for at in range(width)]
    return Table(file, names, rows)


def _recurs(column: tuple[str, ...]) -> bool:
    return 2 * sum(one == other for one, other in pairwise(column)) > len(column)


def _is_numbering(column: tuple[str, ...]) -> bool:
    """It counts words, or names their sentence or document."""
    return all(map(str.isdecimal, column[1:])) or _recurs(column)


def _holds_tags(column: tuple[str, ...], has_gaps: bool) -> bool:
    """Bare types count only among many an O, in a file that has sentences."""
    outside, plain = column.count(OUTSIDE), sum(map(is_tag, column))
    if 10 * plain >= 9 * len(column):
        return has_gaps or (outside > 0 and any(tag.startswith(("B-", "I-")) for tag in column))
    return has_gaps and 2 * outside >= len(column)


def _sentence(first: int, words: list[list[str]], fault: str | None) -> Rows:
    if words:
        cells: list[Cell] = [] if fault else [[*column] for column in zip(*words, strict=True)]
        yield Row(first, cells, fault)
