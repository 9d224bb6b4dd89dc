"""Optuna's tree-structured Parzen estimator, asked once and then forgotten."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState, create_trial

from hubtune.search.halving import Run
from hubtune.search.space import Point, Space, is_whole
from hubtune.sweeps import Range

optuna.logging.set_verbosity(optuna.logging.WARNING)


def suggest(space: Space, seed: int, earlier: Sequence[Point], told: Sequence[Run]) -> Point:
    """`told` are the first of the `earlier` trials. It steers clear of the rest."""
    distributions = {field: _distribution(field, values) for field, values in space.items()}
    # Ranks at the first rung, not scores, so that float noise changes nothing.
    best_first = sorted(range(len(told)), key=lambda n: (not told[n].merits, told[n].merits[:1], n))
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=1))
    for number, point in enumerate(earlier):
        if point:  # One that was lost before the task's own space was known has no settings.
            study.add_trial(
                create_trial(
                    state=TrialState.COMPLETE if number < len(told) else TrialState.RUNNING,
                    value=best_first.index(number) if number < len(told) else None,
                    params={field: _encoded(space[field], point[field]) for field in space},
                    distributions=distributions,
                )
            )
    asked = study.ask(distributions).params
    return {
        field: asked[field] if isinstance(values, Range) else values[asked[field]]
        for field, values in space.items()
    }


def _encoded(values: list[Any] | Range, value: Any) -> Any:
    """A choice goes by its place, since Optuna takes no objects."""
    return value if isinstance(values, Range) else values.index(value)


def _distribution(field: str, values: list[Any] | Range) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(range(len(values)))
    if is_whole(field):
        return IntDistribution(int(values.min), int(values.max), log=values.log)
    return FloatDistribution(values.min, values.max, log=values.log)
