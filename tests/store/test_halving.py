"""A sweep's decisions, against waiting for every trial at every rung."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.declaration import Metric
from hubtune.search.halving import Run, judge, merit_of, rungs_for
from hubtune.search.sampling import next_point
from hubtune.search.space import design_of
from hubtune.sweeps import SweepSpec

RATE = "hyperparameters.learning_rate"


def in_lockstep(fates, rungs):
    """How many rungs each trial reaches, the pruned, and the last rung's order."""
    reached, pruned, field = [0] * len(fates), set(), range(len(fates))
    for level, rung in enumerate(rungs):
        field = sorted(
            (n for n in field if len(fates[n]) > level), key=lambda n: (fates[n][level], n)
        )
        for number in field:
            reached[number] += 1
        pruned.update(field[rung.keeps :])
        field = field[: rung.keeps]
    return reached, pruned, field


def in_any_order(planned, rungs, fate_of, chance, draw=lambda earlier, runs: {}):
    """Trials begin, report and fail in a random order. A fate is the merits before failing."""
    points, runs, last = [], [], judge([], planned, rungs)
    while not last.is_final:
        moves = [n for n, run in enumerate(runs) if len(run.merits) < last.may_reach[n]]
        moves = [n for n in moves if not runs[n].is_lost]
        point = draw(points, runs) if len(runs) < planned else None
        if (number := chance.choice(moves + [None] * (point is not None))) is None:
            points.append(point)
            runs.append(Run())
        else:
            fate, count = fate_of(number, points[number]), len(runs[number].merits)
            runs[number] = Run(fate[: count + 1], is_lost=len(fate) <= count)
        now = judge(runs, planned, rungs)
        assert now.pruned >= last.pruned
        assert all(now.may_reach[n] >= earned for n, earned in last.may_reach.items())
        last = now
    return points, runs, last


merits = st.tuples(st.integers(0, 5), st.integers(0, 1))
fates = st.lists(merits, min_size=3, max_size=3) | st.lists(merits, max_size=3)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(fates, min_size=1, max_size=25), st.integers(0, 999), st.booleans())
def test_the_order_of_reports_and_failures_decides_nothing(fates, seed, halving):
    rungs = rungs_for(len(fates), halving=halving)
    _, runs, standings = in_any_order(len(fates), rungs, lambda n, _: fates[n], random.Random(seed))
    reached, pruned, finalists = in_lockstep(fates, rungs)
    assert [len(run.merits) for run in runs] == reached
    assert standings.pruned == pruned
    assert standings.ranking[: len(finalists)] == finalists


def test_verdicts_come_before_the_last_trials_report():
    runs = [Run([(number, 0)]) for number in range(10)]
    standings = judge(runs, 12, rungs_for(12, halving=True))
    assert [number for number, earned in standings.may_reach.items() if earned == 2] == [0, 1, 2, 3]
    assert standings.pruned == {*range(6, 10)}


@pytest.mark.parametrize(
    ("trials", "rungs"),
    [(2, [(1, 2)]), (5, [(0.25, 2), (1, 2)]), (12, [(0.25, 6), (0.5, 2), (1, 2)])],
)
def test_a_rung_that_would_prune_nothing_is_left_out(trials, rungs):
    assert rungs_for(trials, halving=True) == rungs


def test_float_noise_ties_and_the_loss_decides():
    accuracy, error = Metric(name="m", title=""), Metric(name="m", title="", higher_is_better=False)
    noisy, exact = {"m": 0.800004, "loss": 0.6}, {"m": 0.8, "loss": 0.5}
    assert merit_of(exact, accuracy) < merit_of(noisy, accuracy) < merit_of({"loss": 0}, accuracy)
    assert merit_of({"m": 0.1, "loss": 9}, error) < merit_of(exact, error)


def distance(point):
    return abs(math.log10(point[RATE]) + 4)


def drawn(search, order=0, **fields):
    spec = SweepSpec(job={"model": "m", "dataset": "d"}, search=search, **fields)
    space, method, planned = design_of(spec)

    def fate_of(number, point):
        return [] if number == 2 else [(distance(point) if RATE in point else 0, 0)] * 3

    def draw(earlier, runs):
        return next_point(space, method, spec.seed, planned, earlier, runs)

    rungs = rungs_for(planned, halving=True)
    return in_any_order(planned, rungs, fate_of, random.Random(order), draw)[0]


def test_tpe_draws_alike_in_any_order_and_learns():
    search = {RATE: {"min": 1e-7, "max": 10, "log": True}}
    search["hyperparameters.class_weight"] = ["balanced", {"a": 2}, None]
    learnt = drawn(search, trials=30)
    assert drawn(dict(reversed(search.items())), order=1, trials=30) == learnt
    assert drawn(search, trials=5, seed=1) != learnt[:5]
    blind = drawn(search, trials=30, method="random")
    assert sum(map(distance, learnt[15:])) < 0.75 * sum(map(distance, blind[15:]))


@pytest.mark.parametrize("method", ["random", "tpe"])
def test_a_finite_space_is_drawn_without_repeats(method):
    search = {"hyperparameters.epochs": {"min": 1, "max": 5, "log": True}, "model": ["a", "b"]}
    points = drawn(search, trials=50, method=method)
    assert sorted((each["hyperparameters.epochs"], each["model"]) for each in points) == [
        (epochs, model) for epochs in range(1, 6) for model in "ab"
    ]
    assert {type(each["hyperparameters.epochs"]) for each in points} == {int}


def test_a_narrow_range_keeps_the_digits_that_it_needs():
    points = drawn({"hyperparameters.ema_decay": {"min": 0.999, "max": 0.9999}}, method="random")
    decays = {each["hyperparameters.ema_decay"] for each in points}
    assert len(decays) == 12
    assert 0.999 <= min(decays) < max(decays) <= 0.9999
