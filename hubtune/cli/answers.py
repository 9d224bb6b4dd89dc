"""Each task's predictions as cells, for the screen and for CSV files."""

from collections import Counter
from typing import Protocol

from hubtune.sdk.display import one_line
from hubtune.sdk.predictions import Prediction

LIKELY = 0.5
"""The screen counts the boxes with at least this score. Files hold them all."""


class Answers(Protocol):
    def line(self, prediction: Prediction) -> list[str]: ...

    def columns(self, classes: list[str]) -> list[str]:
        """`classes` are those to give a score column each, where the task has such scores."""

    def rows(self, prediction: Prediction, classes: list[str]) -> list[list[object]]: ...


class _Labels:
    def line(self, prediction: Prediction) -> list[str]:
        return [prediction.label, f"{prediction.confidence:.4f}"]

    def columns(self, classes: list[str]) -> list[str]:
        return ["prediction", "confidence", *(f"score {name}" for name in classes)]

    def rows(self, prediction: Prediction, classes: list[str]) -> list[list[object]]:
        shares = [prediction.confidence, *(prediction["scores"].get(name, 0) for name in classes)]
        return [[prediction.label, *(f"{share:.6f}" for share in shares)]]


class _Texts:
    def line(self, prediction: Prediction) -> list[str]:
        return ["", one_line(prediction.text)]

    def columns(self, classes: list[str]) -> list[str]:
        return ["prediction"]

    def rows(self, prediction: Prediction, classes: list[str]) -> list[list[object]]:
        return [[prediction.text]]


class _Boxes:
    def line(self, prediction: Prediction) -> list[str]:
        found = Counter(each["label"] for each in prediction.boxes if each["score"] >= LIKELY)
        counts = ", ".join(f"{count} {label}" for label, count in found.most_common())
        return ["", counts or f"No box scores {LIKELY} or more."]

    def columns(self, classes: list[str]) -> list[str]:
        return ["prediction", "confidence", "left", "top", "right", "bottom"]

    def rows(self, prediction: Prediction, classes: list[str]) -> list[list[object]]:
        """One for each box. An image with none keeps an empty row."""
        return [
            [each["label"], f"{each['score']:.6f}", *(f"{side:.1f}" for side in each["box"])]
            for each in prediction.boxes
        ] or [[None] * len(self.columns(classes))]


def answers_of(task: str) -> Answers:
    others: dict[str, Answers] = {"text_to_text": _Texts(), "object_detection": _Boxes()}
    return others.get(task, _Labels())
