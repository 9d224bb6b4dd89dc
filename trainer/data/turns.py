"""The earlier turns of a conversation, in a data set or a prediction's instance."""

from hubtune.tables.cells import WrongShape, joined
from hubtune.tables.literals import structured
from hubtune.tables.table import Cell, is_blank

MOST_EARLIER_TURNS = 100
Turn = dict[str, Cell]
"""`question` and, if it is known, `answer` or a table's `cells`."""


def turns_of(history: object) -> list[Turn]:
    turns = structured(history) if isinstance(history, str) else history
    if turns is None or (isinstance(turns, str) and is_blank(turns)):
        return []
    if not isinstance(turns, list) or not all(
        isinstance(each, dict) and isinstance(each.get("question"), str) for each in turns
    ):
        raise WrongShape('is not a list like [{"question": "...", "answer": "..."}]')
    return turns[-MOST_EARLIER_TURNS:]


def spoken(turns: list[Turn]) -> list[tuple[str, str]]:
    """Each question with its answer, which may be empty."""
    return [(joined([each["question"]]), joined([each.get("answer") or ""])) for each in turns]
