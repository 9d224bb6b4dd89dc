import random

from hubtune.store import metrics
from hubtune.store.lifecycle.states import lock_job
from tests.support.scripted_trainer import PLAN
from tests.support.store_calls import StoreCalls


def add(session, job, split, name, values):
    rows = [{"split": split, "name": name, "step": s, "value": v} for s, v in values.items()]
    metrics.add(session, job, rows)


def test_thinning_keeps_ends_and_spikes_through_rewinds(store, store_settings):
    job_id = StoreCalls(store, store_settings).queue()
    chance, values = random.Random(0), {}
    with store.write() as session:
        job = lock_job(session, job_id)
        for last, rewound_to in [(5000, -1), (5000, 4100), (9000, 4095), (9500, 9001)]:
            while (step := len(values) + 1) <= last:
                batch = {s: chance.gauss() for s in range(step, step + chance.randint(1, 900))}
                add(session, job, "train", "loss", batch)
                values |= batch
            metrics.drop_after(session, job, rewound_to)
            values = {step: value for step, value in values.items() if step <= rewound_to}

        [whole] = metrics.read(session, job_id, None)
        assert dict(zip(whole.steps, whole.values, strict=True)) == values
        ranges = [(0, 10**6), *(sorted(chance.sample(range(9001), 2)) for _ in range(25))]
        for first, last in ranges:
            inside = {step: value for step, value in values.items() if first <= step <= last}
            for most in (4, 7, 30, 500):
                [thin] = metrics.read(session, job_id, most, first, last)
                assert min(most // 3, len(inside)) <= len(thin.steps) <= most
                assert thin.steps == sorted(set(thin.steps))
                assert (thin.steps[0], thin.steps[-1]) == (min(inside), max(inside))
                assert thin.values == [inside[step] for step in thin.steps]
                assert {min(inside.values()), max(inside.values())} <= {*thin.values}


def test_the_best_value_follows_its_metric_and_a_rewind(store, store_settings):
    call = StoreCalls(store, store_settings)
    for name, best, best_by_step_20 in [("loss", (30, 0.1), 10), ("accuracy", (20, 0.9), 20)]:
        job_id = call.queue()
        with store.write() as session:
            job = lock_job(session, job_id)
            job.resolved = PLAN | {"best_metric": name}
            add(session, job, "train", name, {1: 0.0, 2: 1.0})
            for step, value in {10: 0.5, 20: 0.9, 30: 0.1, 40: 0.9}.items():
                add(session, job, "validation", name, {step: value})
        shown = call.view(job_id).best
        assert (shown.name, shown.step, shown.value) == (name, *best)
        with store.write() as session:
            job = lock_job(session, job_id)
            metrics.drop_after(session, job, 20)
            assert job.best["step"] == best_by_step_20
            metrics.drop_after(session, job, -1)
        assert call.view(job_id).best is None


def test_the_uncut_models_scores_stop_counting_once_the_search_has_one(store, store_settings):
    job_id = StoreCalls(store, store_settings).queue()
    phases = [{"name": "tune", "first_step": 1}, {"name": "search", "first_step": 11}]
    with store.write() as session:
        job = lock_job(session, job_id)
        job.resolved = PLAN | {"best_metric": "accuracy", "phases": phases}
        for step, value, best_step in [(10, 0.9, 10), (20, 0.7, 20), (30, 0.6, 20)]:
            add(session, job, "validation", "accuracy", {step: value})
            assert job.best["step"] == best_step
