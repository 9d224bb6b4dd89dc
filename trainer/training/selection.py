"""Which validated weights a job keeps."""

import math

from hubtune.reports import Resolved

from .protocols import Estimate, Validation
from .state import Rank, State

CLEAR_LEAD = 2
"""In standard errors."""


def rank_of(found: Validation, resolved: Resolved, phase: int) -> Rank:
    metric = resolved.declaration.metric(resolved.best_metric)
    value = found.metrics[metric.name]
    return value if metric.higher_is_better else -value, phase, -found.metrics["loss"]


def keep_if_better(state: State, found: Validation, rank: Rank, resolved: Resolved) -> bool:
    if not _is_better(state, found, rank, resolved):
        return False
    if state.peak is None or (found.score and found.score.value > state.peak.value):
        state.peak = found.score
    state.best_rank, state.best_step = rank, state.step
    state.best_metrics, state.best_loss = found.metrics, found.loss
    return True


def _is_better(state: State, found: Validation, rank: Rank, resolved: Resolved) -> bool:
    if state.best_rank is None:
        return True
    score, loss, peak = found.score, found.loss, state.peak
    if resolved.selection == "best" or not (score and peak):
        return rank > state.best_rank
    if resolved.selection == "proven" and rank[1] > state.best_rank[1]:
        if loss and state.best_loss and score.value >= peak.value:
            return _clearly_above(score, peak) or _clearly_above(state.best_loss, loss)
        return _clearly_above(score, peak)
    # The top score of many epochs is mostly luck, and later weights have had more training.
    return score.value >= peak.value - peak.error


def _clearly_above(one: Estimate, other: Estimate) -> bool:
    """Both come from the same examples, so their errors are taken to be half shared."""
    error = math.sqrt((one.error**2 + other.error**2) / 2)
    return one.value - other.value > CLEAR_LEAD * error
