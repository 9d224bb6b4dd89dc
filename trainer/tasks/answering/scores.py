"""Exact match and F1, as SQuAD's and CoQA's own scorers work them out, but from 0 to 1."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hubtune.reports import ClassScores, Evaluation, WrongAnswer

from ...data.examples import Split
from ...data.passages.answers import SPAN, UNKNOWN, Answer, word_f1, words_of
from ...exports.export import Scored
from ..labelling.asking import Answered, Ask, Tally, worst_rows
from ..labelling.codec import Prediction
from ..labelling.excerpts import excerpt
from .codec import PassageCodec, Question

_NAMES = ("f1", "exact_match")


def scores_of(predicted: str, answer: Answer) -> tuple[float, float]:
    """F1 and exact match, against the nearest of the right answers."""
    rights = [*map(words_of, answer.texts)]
    if answer.is_free_text:
        predicted = predicted or UNKNOWN
    else:
        rights = [each for each in rights if each] or [[]]
    own = words_of(predicted)
    each = np.array([(word_f1(own, right), own == right) for right in rights])
    if answer.is_free_text and len(each) > 1:  # CoQA leaves each right answer out in turn.
        each = np.mean([np.delete(each, at, 0).max(0) for at in range(len(each))], 0, keepdims=True)
    f1, exact = each.max(axis=0)
    return float(f1), float(exact)


def score(ask: Ask, split: Split, classes: Sequence[str]) -> Scored:
    found: dict[int, Answered] = {}
    errors: dict[int, tuple[float, ...]] = {}
    by_kind = defaultdict(list)
    tally = Tally(split, _shares, "answer", together="input_context")
    for rows, questions in PassageCodec.chunks(split):
        for row, question, answered in zip(rows.tolist(), questions, ask(questions), strict=True):
            f1, exact = scores_of(answered.prediction["answer"], question.answer)
            found[row], errors[row] = answered, (1 - f1, answered.prediction["score"])
            by_kind[question.answer.kind].append((f1, exact))
            tally.add(row, answered, f1, exact, 1)

    def means(scores: list[tuple[float, float]]) -> dict[str, float]:
        return dict(zip(_NAMES, np.mean(scores, axis=0).tolist(), strict=True))

    per_class = {
        kind: ClassScores(support=len(own), **(means(own) if own else dict.fromkeys(_NAMES)))
        for kind, own in ((kind, by_kind[kind]) for kind in classes)
    }
    worst = worst_rows(errors)
    shown = zip(worst, split.read("origin", worst), PassageCodec.read(split, worst), strict=True)
    wrong = [_shown(origin, question, found[row].prediction) for row, origin, question in shown]
    return Scored(tally.metrics(), Evaluation(wrong_answers=wrong), per_class, tally.replicates)


def _shares(f1: float, exact: float, questions: float) -> dict[str, float]:
    return {"f1": f1 / questions, "exact_match": exact / questions}


def _shown(origin: bytes, question: Question, prediction: Prediction) -> WrongAnswer:
    answer, passage = question.answer, question.passage
    texts = dict.fromkeys(answer.texts or [""])
    expected: list[Prediction] = [{"answer": each, "start": None, "end": None} for each in texts]
    if answer.kind == SPAN and answer.span and not answer.is_evidence:
        start, end = answer.span
        said = {"answer": passage[start:end], "start": start, "end": end}
        expected = [said, *(each for each in expected if each["answer"] != said["answer"])]
    part, (predicted, *expected) = excerpt(passage, [prediction, *expected])
    history = [{"question": asked, "answer": said} for asked, said in question.history]
    return WrongAnswer(
        item=origin.decode(errors="replace"),
        instance={"question": question.text, "context": part, "history": history},
        expected=expected,
        prediction=predicted,
        is_excerpt=part != passage,
    )
