"""A short chaos run, and proof that each of its checks can fail."""

import os
import subprocess
from datetime import timedelta

import pytest
from sqlalchemy import delete, update

from benchmarks import chaos, chaos_checks, chaos_trainer
from hubtune.events import MetricPoint
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import attempts, records
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Attempt, Member, Metric
from tests.support.store_calls import StoreCalls


@pytest.mark.timeout(600)
@pytest.mark.full
def test_real_jobs_outlive_every_kind_of_kill_and_freeze(tmp_path, forks):
    complaints = chaos.run(tmp_path, jobs=4, faults=10, pause=1.5, forks=forks)
    assert complaints == {check: [] for check in complaints}


@pytest.mark.parametrize("store_settings", ["sqlite"], indirect=True)
def test_each_check_of_the_rows_can_fail(store, store_settings, tmp_path):
    call = StoreCalls(store, store_settings)
    call.register("a", 1)
    job = call.queue()

    def attempt(steps, reason):
        [member] = call.schedule()
        for step in steps:
            points = [MetricPoint(split="train", name="loss", step=step, value=0)]
            call(lambda s, p=points: records.add_metrics(attempts.hold(s, member.id), p))
        call.end(job, reason)
        return member.id

    first = attempt([1], EndReason.PREEMPTED)
    assert "is queued" in call(chaos_checks.succeeded_once, 1)[0]
    second = attempt([1, 2, 2], EndReason.SUCCEEDED)
    assert call(chaos_checks.succeeded_once, 1) == call(chaos_checks.booked_once) == []
    assert call(chaos_checks.succeeded_once, 2)

    [doubled] = call(chaos_checks.steps_once, 2)
    assert "has [2] too often" in doubled
    call(lambda session: session.execute(delete(Metric).where(Metric.step == 1)))
    assert "lacks steps [1]" in call(chaos_checks.steps_once, 2)[0]

    assert "unseen" in call(chaos_checks.held_once, [])[0]
    locks = [chaos_trainer.sign_in(tmp_path, member) for member in (first, second)]
    [shared] = call(chaos_checks.held_once, chaos_trainer.sightings(tmp_path))
    assert "both on a/gpu:0" in shared
    for lock in locks:
        os.close(lock)
    assert chaos_trainer.alive(tmp_path) == {}

    call(lambda s: s.execute(update(Member).values(released_at=now(s) + timedelta(hours=1))))
    assert "before" in call(chaos_checks.booked_once)[0]
    call(lambda session: session.execute(update(Attempt).values(end_reason=EndReason.SUCCEEDED)))
    assert call(chaos_checks.succeeded_once, 1)


def test_a_process_that_is_left_is_found(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["cat"], cwd=tmp_path, **pipes) as left:
        left.stdin.write(b".")
        left.stdout.read(1)  # Its command line is empty until it runs.
        assert chaos_checks.none_left(tmp_path) == [f"Process {left.pid} is left: cat"]
    assert chaos_checks.none_left(tmp_path) == []
