"""Where a quoted piece of a text is, when its offset is missing or a little off."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

import regex

from hubtune.tables.cells import WrongShape, text_of

Span = tuple[int, int]
MAX_TEXT_CHARACTERS = 1_000_000
UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\u3000-\u303f\u30fc\uff00-\uff20]+"
)
"""Scripts that put no spaces between words, with their punctuation."""
_AROUND = 100
_MOST_COMPARED = 1_000


def whole_text(cell: object) -> str:
    """Untouched, since offsets count its characters."""
    if len(text := text_of(cell)) > MAX_TEXT_CHARACTERS:
        raise WrongShape(f"has more than {MAX_TEXT_CHARACTERS:,} characters; cut it into parts")
    return text


def trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def is_whole_words(text: str, span: Span) -> bool:
    edges = (text[at - 1 : at + 1] for at in span if 0 < at < len(text))
    return not any(each.isalnum() and not UNSPACED.search(each) for each in edges)


def locate(text: str, piece: str, near: int | None = None, about: str = "") -> Span | None:
    """The place nearest to an offset or, without one, among the most words of `about`."""
    if near is not None and near >= 0 and text.startswith(piece, near):
        return trimmed(text, near, near + len(piece))
    words = {*re.findall(r"\w+", about.casefold())}

    def misfit(span: Span) -> tuple[int, int]:
        around = text[max(span[0] - _AROUND, 0) : span[1] + _AROUND].casefold()
        shared = sum(map(len, words.intersection(re.findall(r"\w+", around))))
        return not is_whole_words(text, span), -shared if near is None else abs(span[0] - near)

    loose = None
    for pattern in _patterns(piece):
        if found := [each.span() for each in islice(pattern.finditer(text), _MOST_COMPARED)]:
            if is_whole_words(text, best := min(found, key=misfit)):
                return best
            loose = loose or best
    return None if near is None else loose  # "male" is not in "female".


def _patterns(piece: str) -> Iterator[re.Pattern[str]]:
    """As written, then in any case and spacing, with accents stored either way."""
    yield re.compile(re.escape(piece.strip()))
    for form in ("NFC", "NFD"):
        words = unicodedata.normalize(form, piece).split()
        yield re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
