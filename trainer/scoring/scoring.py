"""Scores a batch's rows into parts, and joins the parts into the CSV and the metrics.

A part has a line of JSON for each row: its text in the CSV, whether it failed, and its mark.
"""

import json
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import tensorflow as tf

from hubtune.errors import ErrorCode, Refusal
from hubtune.events import BatchScored, PartScored
from hubtune.follow_ups import PREDICTIONS, BatchResult
from hubtune.orders import ScoreOrder
from hubtune.reports import Progress
from hubtune.scoring.answers import Answers
from hubtune.scoring.items import distinct, unusable
from hubtune.spreadsheet import csv_text
from hubtune.views import writes_text

from ..channel import Channel, StopRequested
from ..exported import ExportedModel
from ..failures import summary_of
from ..marking import Measures
from ..tasks.loading import MOST_INFERENCE_ROWS
from ..tasks.registry import TASKS
from ..training.devices import separate_devices
from .rows import Row, chunks_of

ROWS_SORTED = 2048
"""So many are sorted by length, which spares padding. A stop loses no more than these."""
PROMPTS_SORTED = 128
_PIECE = re.compile(r"[^\W\u2e80-\ud7ff]{1,12}|\S")  # A word, a sign, or a character of CJK.
_MOST_MEASURED = 20_000
_PLACE = re.compile(r"^Instance \d+ cannot be used: ")

Outcome = dict[str, Any] | str
"""A prediction, or why there is none."""


def score_batch(order: ScoreOrder, channel: Channel) -> None:
    channel.listen_for_stop()
    order.work_dir.mkdir(parents=True, exist_ok=True)
    scoring = _Scoring(order, channel)
    scoring.score()
    channel.emit(scoring.joined())


def _length_of(instance: Any) -> int:
    """A guess at its tokens. By characters alone, texts get half as much padding again."""
    return len(_PIECE.findall(str(instance)[:_MOST_MEASURED]))


class _Scoring:
    def __init__(self, order: ScoreOrder, channel: Channel) -> None:
        self._order, self._channel, resolved = order, channel, order.resolved
        self._task = TASKS[resolved.task]
        self._marking = self._task.marking(resolved, order.classes)
        classes = order.classes if order.spec.scores else []
        self._answers = Answers(resolved.declaration, classes, unnests=order.spec.unnest)
        self._added = self._answers.columns()
        self._parts = [*order.parts]
        self._done = self._stored = self._at_start = sum(1 for _ in self._lines())
        self._models: SimpleQueue[ExportedModel] = SimpleQueue()

    def score(self) -> None:
        order = self._order
        writes = writes_text(order.resolved.declaration)
        # A second call fills the cores that the first leaves idle, but needs as much memory again.
        calls = 1 if writes or order.device_kind == "gpu" else 2
        for device in separate_devices(order.device_kind, order.devices):
            model = ExportedModel(order.saved_model_dir, device)
            for _ in range(calls):
                self._models.put(model)
        most = PROMPTS_SORTED if writes else ROWS_SORTED
        self._started_at = stored_at = time.monotonic()
        pool = ThreadPoolExecutor(self._models.qsize())
        try:
            for chunk in chunks_of(order.rows_dir, self._done, most):
                lines = self._lines_of(chunk, pool)
                with self._open_part().open("a") as part:
                    part.writelines(lines)
                self._done += len(chunk)
                if time.monotonic() - stored_at >= order.part_every_seconds:
                    self._store_part()
                    stored_at = time.monotonic()
        except StopRequested:
            self._store_part()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self._store_part()

    def _lines_of(self, chunk: list[Row], pool: ThreadPoolExecutor) -> list[str]:
        lines = {at: self._line(row, row.problem) for at, row in enumerate(chunk) if row.problem}
        waiting = [at for at in range(len(chunk)) if at not in lines]
        waiting.sort(key=lambda at: -_length_of(chunk[at].instance))
        size = MOST_INFERENCE_ROWS
        groups = [waiting[start : start + size] for start in range(0, len(waiting), size)]
        asked = ([chunk[at].instance for at in group] for group in groups)
        for group, outcomes in zip(groups, pool.map(self._on_a_device, asked), strict=True):
            for at, outcome in zip(group, outcomes, strict=True):
                lines[at] = self._line(chunk[at], outcome)
            self._show(self._done + len(lines))
            self._channel.raise_if_stopped()
        return [lines[at] for at in range(len(chunk))]

    def _on_a_device(self, instances: list[Any]) -> list[Outcome]:
        model = self._models.get()
        try:
            return self._outcomes(model, instances)
        finally:
            self._models.put(model)

    def _outcomes(self, model: ExportedModel, instances: Sequence[Any]) -> list[Outcome]:
        """Those that fail together are halved, until the one at fault stands alone."""
        try:
            return [*self._task.predict(model, instances)]
        except Refusal as refusal:
            if refusal.code != ErrorCode.INVALID_INSTANCE:
                raise
            why = _PLACE.sub("", refusal.message)
        except (tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError) as error:
            why = f"the model failed on it: {summary_of(error)}"
        if len(instances) == 1:
            return [unusable(why).message]
        half = len(instances) // 2
        return self._outcomes(model, instances[:half]) + self._outcomes(model, instances[half:])

    def _line(self, row: Row, outcome: Outcome) -> str:
        mark = None
        if isinstance(outcome, str):
            cells: list[list[object]] = [[*[None] * len(self._added), outcome]]
        else:
            cells = [[*each, None] for each in self._answers.rows(outcome)]
            if row.truth is not None and self._order.data.labelled:
                mark = self._marking.mark(row.instance, row.truth, outcome)
        text = csv_text([*row.cells, *each] for each in cells)
        return f"{json.dumps([text, isinstance(outcome, str), mark])}\n"

    def _show(self, done: int, *, force: bool = False) -> None:
        total, pace = self._order.data.rows, (time.monotonic() - self._started_at)
        left = pace * (total - done) / max(done - self._at_start, 1)
        progress = Progress(phase="scoring", step=done, total_steps=total, eta_seconds=left)
        self._channel.progress(progress, force=force)

    def _open_part(self) -> Path:
        return self._order.work_dir / f"rows-from-{self._stored}.jsonl"

    def _store_part(self) -> None:
        if self._done > self._stored:
            self._parts.append(self._open_part())
            self._stored = self._done
            self._channel.emit(PartScored(path=self._parts[-1], rows=self._done))

    def _lines(self) -> Iterator[bytes]:
        for part in self._parts:
            with part.open("rb") as file:
                for line in file:
                    self._channel.show_life()
                    yield line

    def joined(self) -> BatchScored:
        path, failed = self._order.work_dir / PREDICTIONS, 0
        with path.open("w", encoding="utf-8", newline="") as file:
            file.write(csv_text([distinct([*self._order.data.header, *self._added, "error"])]))

            def marks() -> Iterator[Any]:
                nonlocal failed
                for text, has_failed, mark in map(json.loads, self._lines()):
                    file.write(text)
                    failed += has_failed
                    if mark is not None:
                        yield mark

            first = next(every := marks(), None)
            found = Measures({}) if first is None else self._marking.measure(chain([first], every))
        self._show(self._done, force=True)
        result = BatchResult(
            failed=failed, metrics=found.metrics or None, per_class=found.per_class
        )
        return BatchScored(result=result, path=path)
