"""Average precision on any subset of the images, from the matches that pycocotools made once.

Its own `accumulate` goes through every detection in Python, which is too slow to repeat.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RECALLS = np.linspace(0, 1, 101)


class Matches:
    """One class's. `images` are its entries in `COCOeval.evalImgs`."""

    def __init__(self, images: Sequence[dict[str, Any]]) -> None:
        def joined(key: str) -> NDArray[Any]:
            return np.concatenate([each[key] for each in images], axis=-1)

        def owners(key: str) -> NDArray[np.int64]:
            return np.repeat([each["image_id"] for each in images], [len(e[key]) for e in images])

        order = np.argsort(-joined("dtScores"), kind="stable")
        self._found_in = owners("dtIds")[order]
        self._labelled_in = owners("gtIds")[joined("gtIgnore") == 0]
        self._is_counted = ~joined("dtIgnore")[:, order]
        self._is_right = (joined("dtMatches")[:, order] > 0) & self._is_counted

    def precisions(self, kept: NDArray[np.bool_]) -> list[float] | None:
        """By overlap. None if the images that are kept have no box of this class."""
        if not (boxes := kept[self._labelled_in].sum()):
            return None
        is_kept, averages = kept[self._found_in], []
        for is_right, is_counted in zip(self._is_right, self._is_counted, strict=True):
            places = np.flatnonzero(is_right[is_counted & is_kept]) + 1
            hits = np.arange(1, len(places) + 1)
            best_from = np.maximum.accumulate(np.append(hits / places, 0)[::-1])[::-1]
            averages.append(float(best_from[np.searchsorted(hits / boxes, _RECALLS)].mean()))
        return averages
