"""An answer to a question on a passage, and the words by which SQuAD and CoQA compare answers."""

import re
import string
from collections import Counter
from typing import NamedTuple

from hubtune.tables.cells import WrongShape
from hubtune.wording import quoted

from ..spans import Span, locate, trimmed

SPAN, YES, NO, NO_ANSWER = KINDS = ("span", "yes", "no", "no answer")
UNKNOWN = "unknown"
"""How CoQA writes that there is no answer."""
_TRUTHS = {"true": YES, "false": NO}
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SPARE_WORDS = 10
_MOST_WORDS_MATCHED = 300


class Answer(NamedTuple):
    kind: str
    texts: list[str]
    """Every right one."""
    span: Span | None = None
    """What the model learns to pick."""
    is_evidence: bool = False
    """The span supports the answer, but does not say it."""
    is_free_text: bool = False
    """It is scored as CoQA's are."""


def words_of(answer: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(_NO_PUNCTUATION)).split()


def word_f1(one: list[str], other: list[str]) -> float:
    if not (one and other):
        return float(one == other)
    return 2 * (Counter(one) & Counter(other)).total() / (len(one) + len(other))


def quoted_answer(
    given: list[tuple[str, int | None]], passage: str, question: str
) -> tuple[Answer, bool]:
    """From right answers and their offsets. It also says whether the offset had to be mended."""
    if not (given := [(text, start) for text, start in given if text.strip()]):
        return Answer(NO_ANSWER, []), False
    texts = [text.strip() for text, _ in given]
    for text, start in given:
        word, has_offset = " ".join(words_of(text)), start is not None and start >= 0
        if word in (YES, NO) and not has_offset:
            return Answer(word, texts), False
        if span := locate(passage, text, start if has_offset else None, question):
            is_mended = start is not None and start >= 0 and not passage.startswith(text, start)
            if has_offset or word not in _TRUTHS:
                return Answer(SPAN, texts, span), is_mended
        if kind := word if word in (YES, NO) else _TRUTHS.get(word):
            return Answer(kind, [kind]), False
    raise WrongShape(f"{quoted(texts[0])} is not in its passage")


def free_answer(texts: list[str], rationale: Span | None, passage: str, question: str) -> Answer:
    """CoQA's: the first of `texts` is in anyone's words, and the rationale supports it."""
    wanted = words_of(texts[0])
    rationale = rationale and trimmed(passage, *rationale)
    rationale = rationale if rationale and rationale[0] < rationale[1] else None
    if wanted == [UNKNOWN]:
        return Answer(NO_ANSWER, texts, is_free_text=True)
    if wanted in ([YES], [NO]):
        return Answer(wanted[0], texts, rationale, True, True)
    span = rationale and _best_match(wanted, passage, rationale)
    span = span or locate(
        passage, texts[0].rstrip(". ") or texts[0], rationale and rationale[0], question
    )
    if not (span or rationale):
        raise WrongShape(f"{quoted(texts[0])} is not in its passage, and has no rationale there")
    return Answer(SPAN, texts, span or rationale, not span, True)


def _best_match(wanted: list[str], passage: str, rationale: Span) -> Span | None:
    """The shortest run of the rationale's words that has the highest F1."""
    start, end = rationale
    while start and passage[start - 1 : start + 1].isalnum():  # It may be cut inside a word.
        start -= 1
    while end < len(passage) and passage[end - 1 : end + 1].isalnum():
        end += 1
    pieces = [each.span() for each in re.compile(r"\w+").finditer(passage, start, end)]
    letters = " ".join(wanted)
    edges = [
        at
        for at, (a, b) in enumerate(pieces[:_MOST_WORDS_MATCHED])
        if passage[a:b].lower() in letters
    ]
    best, most = None, (0.0, 0)
    for first in edges:
        for last in (each for each in edges if 0 <= each - first < len(wanted) + _SPARE_WORDS):
            span = pieces[first][0], pieces[last][1]
            fit = word_f1(words_of(passage[span[0] : span[1]]), wanted), span[0] - span[1]
            if fit[0] and fit > most:
                best, most = span, fit
    return best
