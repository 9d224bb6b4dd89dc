"""What a terminal and a notebook say of a sweep."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from hubtune.sdk.search import PREFIX
from hubtune.sweeps import SweepView, Trial
from hubtune.views import JobState
from hubtune.wording import counted, listed

_LOST = (JobState.FAILED, JobState.CANCELLED)


def count_done(sweep: SweepView) -> int:
    return sum(trial.pruned or trial.state.ended for trial in sweep.trials)


def headline(sweep: SweepView) -> str:
    """The one thing to know about a sweep besides its state."""
    if sweep.error:
        return sweep.error.code
    if sweep.state == JobState.SUCCEEDED and (winner := _winner(sweep)):
        return f"trial {winner.number} won{_with_score(sweep, winner)}"
    words = [f"{count_done(sweep):,} of {counted(sweep.planned_trials, 'trial')} done"]
    if not sweep.state.ended:
        statuses = Counter(_status(sweep, trial) for trial in sweep.trials)
        words += [f"{statuses[each]:,} {each}" for each in ("running", "paused") if statuses[each]]
        if scored := [
            trial for trial in _ranked(sweep) if trial.scores and trial.state not in _LOST
        ]:
            words.append(f"trial {scored[0].number} leads{_with_score(sweep, scored[0])}")
    return ", ".join(words)


def facts(sweep: SweepView) -> list[tuple[str, object]]:
    return [(name, value) for name, value in _facts(sweep) if value]


def trial_table(sweep: SweepView) -> tuple[list[str], list[list[object]]]:
    """A header, and a row for each trial, the best first."""
    fields = [*dict.fromkeys(name for trial in sweep.trials for name in trial.settings)]
    metric = sweep.metric.name if sweep.metric else "score"
    scored_at = [f"at {share:.0%}" for share in sweep.rungs[:-1]] + [metric]
    header = ["trial", "job", "state", *map(_short, fields), *scored_at, "steps"]
    rows: list[list[object]] = []
    for trial in _ranked(sweep):
        settings = [_spelt(trial.settings.get(name)) for name in fields]
        scores = [f"{score:.4f}" for score in trial.scores] + ["-"] * len(scored_at)
        about = [trial.number, trial.job_id, _status(sweep, trial)]
        rows.append([*about, *settings, *scores[: len(scored_at)], f"{trial.steps:,}"])
    return header, rows


def _facts(sweep: SweepView) -> Iterator[tuple[str, object]]:
    job = sweep.spec["job"]
    yield "Sweep", sweep.id
    yield "Name", sweep.spec.get("name")
    yield "State", sweep.state
    if not sweep.state.ended:
        yield "Progress", headline(sweep)
    if "model" not in sweep.search:
        yield "Model", job["model"]
    yield "Data set", job["dataset"]
    yield "Method", f"{sweep.method}, {counted(sweep.planned_trials, 'trial')}"
    for name, values in sweep.search.items():
        yield "Search", f"{_short(name)}: {_space(values)}"
    if winner := _winner(sweep):
        yield "Winner", f"trial {winner.number}, job {winner.job_id}{_with_score(sweep, winner)}"
        settings = (f"{_short(name)} {_spelt(value)}" for name, value in winner.settings.items())
        yield "Its settings", ", ".join(settings)
    if lead := sweep.lead:
        numbers = {trial.job_id: f"trial {trial.number}" for trial in sweep.trials}
        over = numbers.get(lead.over_job_id, lead.over_job_id)
        yield "Its lead", f"{lead.difference:+.4f} over {over}. {lead.summary}"
    yield "Steps", _steps(sweep)
    yield "GPU time", sweep.gpu_seconds and _duration(sweep.gpu_seconds)
    yield from (("Warning", warning) for warning in sweep.warnings)
    if sweep.error:
        yield "Error", f"{sweep.error.message} ({sweep.error.code})"
        yield "Hint", sweep.error.hint


def _winner(sweep: SweepView) -> Trial | None:
    return next((trial for trial in sweep.trials if trial.job_id == sweep.best_job_id), None)


def _ranked(sweep: SweepView) -> list[Trial]:
    """Scores at different rungs do not compare, so those that got further come first."""
    sign = 1 if sweep.metric and not sweep.metric.higher_is_better else -1
    return sorted(
        sweep.trials,
        key=lambda trial: (
            trial.job_id != sweep.best_job_id,
            not sweep.lead or trial.job_id != sweep.lead.over_job_id,
            -len(trial.scores),
            sign * (trial.score or 0),
            trial.number,
        ),
    )


def _status(sweep: SweepView, trial: Trial) -> str:
    if trial.job_id == sweep.best_job_id and trial.state == JobState.SUCCEEDED:
        return "winner"
    return "pruned" if trial.pruned else trial.state


def _with_score(sweep: SweepView, trial: Trial) -> str:
    if sweep.metric is None or trial.score is None:
        return ""
    return f" with {sweep.metric.name} {trial.score:.4f}"


def _steps(sweep: SweepView) -> str:
    taken = sum(trial.steps for trial in sweep.trials)
    # The steps that a failed trial never took are no saving.
    whole = sum(t.steps if t.state == JobState.FAILED else t.planned_steps for t in sweep.trials)
    if sweep.state != JobState.SUCCEEDED or taken >= whole:
        return f"{taken:,}" if taken else ""
    return f"{taken:,} of the {whole:,} that whole trials would take: {1 - taken / whole:.0%} saved"


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds:,.0f} s"


def _short(field: str) -> str:
    return field.removeprefix(PREFIX)


def _space(values: Any) -> str:
    if isinstance(values, list):
        return listed(map(_spelt, values), 10)
    scale = ", on a log scale" if values.get("log") else ""
    return f"{_spelt(values['min'])} to {_spelt(values['max'])}{scale}"


def _spelt(value: Any) -> str:
    if isinstance(value, str):
        return re.sub(r"^(upload://\w{8})\w{56}", r"\1…", value)
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
