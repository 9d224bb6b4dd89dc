"""Scoring items, and putting the results on the screen or in a file."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import chain, tee
from pathlib import Path
from typing import Any

from hubtune.cli import output
from hubtune.cli.answers import Answers
from hubtune.cli.table_items import Item, Items
from hubtune.errors import ErrorCode, Refusal
from hubtune.sdk.job import Job, SamplingSettings
from hubtune.sdk.predictions import Prediction
from hubtune.sdk.progress import Counter, counting_bar
from hubtune.spreadsheet import write_csv
from hubtune.wording import one_line

Result = tuple[Item, Prediction | Refusal]

SHOWN_CHARACTERS = 60


class Scoring:
    def __init__(self, job: Job, items: Items, sampling: SamplingSettings, *, scores: bool) -> None:
        assert job.resolved
        classes = job.data.classes if scores and job.data else []
        self._answers = Answers(job.resolved.declaration, classes)
        self._job, self._items, self._sampling = job, items, sampling
        self._names = _distinct(items.names)
        # Reading all of it first finds a bad encoding before any work is done.
        self.total = sum(1 for _ in items.each())
        self.done = self.failed = 0
        if not self.total:
            raise Refusal(ErrorCode.TOO_FEW_EXAMPLES, "There is nothing to predict on.")

    def print(self, *, as_json: bool) -> None:
        with counting_bar("Predicting", self.total) as bar:
            results = [*self._results(bar)]
        if as_json:
            output.print_json([self._record(result) for result in results])
        else:
            output.print_table(map(self._line, results))

    def write(self, path: Path) -> None:
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise Refusal(
                ErrorCode.INVALID_REQUEST,
                f"Cannot write {path}.",
                hint="Check that its folder exists, and that you may write there.",
            )
        with counting_bar("Predicting", self.total) as bar:
            results = self._results(bar)
            # An earlier file is not replaced before there is something to put in it.
            results = chain([next(results)], results)
            try:
                if path.suffix.lower() in (".json", ".jsonl"):
                    _write_json(path, map(self._record, results))
                else:
                    write_csv(path, self._rows(results))
            except BaseException:
                bar.close()
                output.note(f"{path} has only the first {self.done:,} of {self.total:,} rows.")
                raise

    def _results(self, bar: Counter) -> Iterator[Result]:
        items, ahead = tee(self._items.each())
        outcomes = self._job.predict_each((item.instance for item in ahead), **self._sampling)
        for item, outcome in zip(items, outcomes, strict=True):
            yield item, outcome
            self.done += 1
            self.failed += isinstance(outcome, Refusal)
            bar.advance(1)

    def _record(self, result: Result) -> dict[str, Any]:
        item, outcome = result
        cells = dict(zip(self._names, item.cells, strict=True))
        given = cells if self._names == ["input"] else {"input": cells}
        return given | ({"error": outcome.info} if isinstance(outcome, Refusal) else outcome)

    def _line(self, result: Result) -> list[str]:
        item, outcome = result
        given = one_line(" ".join(item.cells[position] for position in self._items.shown))
        if len(given) > SHOWN_CHARACTERS and not isinstance(item.instance, Path):
            given = f"{given[: SHOWN_CHARACTERS - 3]}..."
        if isinstance(outcome, Refusal):
            return [given, "-", f"Not scored. {outcome.message}"]
        return [given, *self._answers.line(outcome)]

    def _rows(self, results: Iterable[Result]) -> Iterator[list[object]]:
        added = self._answers.columns()
        yield [*_distinct([*self._names, *added, "error"])]
        for item, outcome in results:
            if isinstance(outcome, Refusal):
                yield [*item.cells, *[None] * len(added), str(outcome)]
            else:
                yield from ([*item.cells, *row, None] for row in self._answers.rows(outcome))


def _distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        free, number = name, 1
        while free in taken:
            number += 1
            free = f"{name}_{number}"
        taken[free] = None
    return [*taken]


def _write_json(path: Path, records: Iterable[dict[str, Any]]) -> None:
    lines = (json.dumps(record, default=dict) for record in records)
    with path.open("w", encoding="ascii") as file:
        if path.suffix.lower() == ".jsonl":
            file.writelines(f"{line}\n" for line in lines)
            return
        try:
            file.writelines(f"{',' if at else '['}\n{line}" for at, line in enumerate(lines))
        finally:
            file.write("\n]\n")
