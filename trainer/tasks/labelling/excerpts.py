"""The part of a long text that an evaluation shows."""

from .codec import Prediction

CHARACTERS_SHOWN = 4_000
_AROUND = 400
_GAP = " … "


def excerpt(text: str, marks: list[Prediction]) -> tuple[str, list[Prediction]]:
    """What surrounds the first marks, and each mark with its offsets there, or with none."""
    if len(text) <= CHARACTERS_SHOWN:
        return text, marks
    spans = [(each["start"], each["end"]) for each in marks if each["start"] is not None]
    pieces: list[list[int]] = []
    for start, end in sorted(spans[: CHARACTERS_SHOWN // (2 * _AROUND)] or [(0, _AROUND)]):
        if not pieces or start - _AROUND > pieces[-1][1]:
            pieces.append([max(start - _AROUND, 0), 0])
        pieces[-1][1] = max(pieces[-1][1], end + _AROUND)

    def moved(mark: Prediction) -> Prediction:
        before = 0
        for start, end in pieces if mark["start"] is not None else ():
            if start <= mark["start"] and mark["end"] <= end:
                return mark | {edge: mark[edge] - start + before for edge in ("start", "end")}
            before += end - start + len(_GAP)
        return mark | {"start": None, "end": None}

    return _GAP.join(text[start:end] for start, end in pieces), [*map(moved, marks)]
