import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import update

from hubtune.events import Checkpointed
from hubtune.scheduling import wait_reasons
from hubtune.store import fleet
from hubtune.store.end_reasons import EndReason
from hubtune.store.files.artifacts import StoredFile
from hubtune.store.lifecycle import attempts, jobs, records
from hubtune.store.sql.database import Database, now
from hubtune.store.sql.tables import Allocation, Attempt, Device, Member
from hubtune.workers.devices import find_gpus
from tests.support.nvidia import Card, install_cards
from tests.support.store_calls import StoreCalls


@pytest.fixture
def call(store, store_settings):
    return StoreCalls(store, store_settings)


def asked_to_stop(call):
    live = [attempt for attempt in call.rows(Attempt) if not attempt.ended_at]
    return {attempt.job_id for attempt in live if attempt.stop_reason is EndReason.PREEMPTED}


def test_priority_then_age_with_a_place_and_a_reason(call):
    old, young, urgent = call.queue(), call.queue(), call.queue(priority=1)
    call.schedule()
    assert [call.view(job).waiting.place for job in (urgent, old, young)] == [1, 2, 3]
    assert call.view(old).waiting.reason == wait_reasons.NO_WORKER

    call.register("a", 1)
    for job in (urgent, old):
        call.schedule()
        assert call.view(job).waiting is None
        assert call.view(young).waiting.reason == "Waiting for 1 free device."
        call.end(job)
    assert call.view(young).waiting.place == 1


def test_the_job_with_least_unsaved_work_gives_way_and_the_asker_gets_the_device(call):
    call.register("a", 3)
    stale, saved, other = call.queue(), call.queue(), call.queue()
    call.schedule()
    event = Checkpointed(path="c", step=1, phase="tune", metrics={}, best=False)
    member = call.attempt(saved).members[0]
    stored = StoredFile(key="k", size=1, sha256="s")
    call(lambda session: records.add_checkpoint(attempts.hold(session, member.id), event, stored))
    urgent = call.queue(priority=1)
    for _ in range(3):
        call.schedule()
        assert asked_to_stop(call) == {saved}
    assert call.view(urgent).waiting.reason == wait_reasons.BEING_FREED

    call.end(saved, EndReason.PREEMPTED)
    call.schedule()
    assert call.states(urgent, saved, stale, other) == ["running", "queued", "running", "running"]
    assert call.attempt(urgent).members[0].devices == member.devices
    assert asked_to_stop(call) == set()


def test_an_attempt_that_no_worker_took_up_gives_way_at_once(call):
    call.register("a", 1)
    low = call.queue()
    call.schedule(claim=False)
    urgent = call.queue(priority=1)
    call.schedule()
    call.schedule()
    assert call.states(urgent, low) == ["running", "queued"]


def test_a_pause_is_not_turned_into_a_preemption(call):
    call.register("a", 2)
    pausing, _ = call.queue(priority=1), call.queue()
    call.schedule()
    call(jobs.pause, pausing)
    call.queue(priority=2)
    call.schedule()
    assert asked_to_stop(call) == set()


@pytest.mark.parametrize(("backoff", "state"), [(50, "queued"), (300, "running")])
def test_a_job_keeps_its_devices_through_a_brief_back_off_only(call, backoff, state):
    call.settings = call.settings.model_copy(update={"retry_backoff_seconds": backoff})
    call.register("a", 2)
    large, small = call.queue(gpus=2), call.queue()
    call.schedule()
    call.end(large, EndReason.WORKER_LOST)
    call.schedule()
    assert call.states(large, small) == ["queued", state]
    assert "tried again" in call.view(large).waiting.reason


def test_a_gpu_with_a_notebook_on_it_is_used_but_last(call, monkeypatch):
    install_cards(monkeypatch, Card("GPU-0", used=2, pids=[7]), Card("GPU-1"))
    call.register("a", find_gpus("auto"))
    jobs = call.queue(), call.queue()
    call.schedule()
    assert [call.attempt(job).devices for job in jobs] == [["a/gpu:1"], ["a/gpu:0"]]


def test_a_gpu_that_another_program_uses_is_skipped_until_it_leaves(call, monkeypatch):
    install_cards(monkeypatch, taken := Card("GPU-0", used=70, pids=[7]), Card("GPU-1"))
    readings = partial(find_gpus, "auto")

    call.register("a", readings())
    both, one = call.queue(gpus=2), call.queue()
    call.schedule()
    assert call.attempt(one).devices == ["a/gpu:1"]
    assert "1 device in use by another program" in call.view(both).waiting.reason

    call.end(one)
    taken.pids.clear()
    call(fleet.heartbeat, call.settings, "a", "a", readings(), [])
    call.schedule()
    assert call.states(both) == ["running"]


def test_what_is_out_of_use_is_named_and_enable_brings_it_back(call):
    call.register("a", 2)
    job, never = call.queue(gpus=2), call.queue(gpus=3)
    advice = "An admin can run `hubtune workers enable a`."
    call(lambda s: s.execute(update(Device).where(Device.index == 0).values(set_aside=True)))
    call.schedule()
    assert call.view(job).waiting.reason.endswith(f"a has 1 device set aside. {advice}")
    call(fleet.drain, "a")
    call.schedule()
    assert call.view(job).waiting.reason.endswith(f"a is drained. {advice}")
    assert "could ever run it" in call.view(never).waiting.reason
    call(fleet.enable, "a")
    call.schedule()
    assert call.states(job) == ["running"]


def test_a_trainer_that_never_exits_does_not_hold_up_a_preemption(call):
    call.register("a", 2)
    cancelled, low = call.queue(), call.queue()
    call.schedule()
    call(jobs.cancel, cancelled)
    call.queue(priority=1)
    call.schedule()
    assert asked_to_stop(call) == set()
    ended = update(Attempt).where(Attempt.job_id == cancelled)
    call(lambda s: s.execute(ended.values(ended_at=now(s) - timedelta(hours=1))))
    call.schedule()
    assert asked_to_stop(call) == {low}


def test_racing_schedulers_book_each_device_and_stop_each_victim_once(call):
    for name in "abc":
        call.register(name, 4)
    together = threading.Barrier(4)

    def race(_):
        with closing(Database(call.settings)) as own:
            for _ in range(2):
                together.wait(60)
                StoreCalls(own, call.settings).schedule()

    with ThreadPoolExecutor(4) as pool:
        low = [call.queue() for _ in range(16)]
        list(pool.map(race, range(4)))
        assert sorted(row.job_id for row in call.rows(Allocation)) == sorted(low[:12])
        call.queue(gpus=3, priority=1)
        list(pool.map(race, range(4)))
    assert len(call.rows(Attempt)) == 12
    assert len(asked_to_stop(call)) == 3


def test_a_trainer_that_ends_during_a_heartbeat_is_not_taken_for_another_program(call):
    call.register("a", 1)
    job = call.queue()
    [member] = call.schedule()
    in_use = [fleet.DeviceReading("gpu", 0, "GPU-a-0", foreign=True)]
    call.end(job)
    for running, state in ([member.id], "free"), ([], "foreign"):
        call(fleet.heartbeat, call.settings, "a", "a", in_use, running)
        assert [device.state for device in call.rows(Device)] == [state]


def test_another_program_is_seen_on_a_gpu_whose_job_is_still_exporting(call):
    call.register("a", 1)
    call.queue()
    [member] = call.schedule()
    call(lambda session: attempts.free_devices(attempts.hold(session, member.id)))
    in_use = [fleet.DeviceReading("gpu", 0, "GPU-a-0", foreign=True)]
    for state in "free", "foreign":  # The first reading may be from before the trainer ended.
        call(fleet.heartbeat, call.settings, "a", "a", in_use, [member.id])
        assert [device.state for device in call.rows(Device)] == [state]


def test_losing_another_host_costs_an_exporting_job_nothing(call):
    for name in "ab":
        call.register(name, 1)
    job = call.queue(gpus=2)
    first, _ = sorted(call.schedule(), key=lambda member: member.rank)
    call(lambda session: attempts.free_devices(attempts.hold(session, first.id)))
    lost = update(Member).where(Member.rank == 1)
    call(lambda session: session.execute(lost.values(lease_expires_at=now(session))))
    call.queue(gpus=2, priority=1)
    call.schedule()
    assert (call.attempt(job).id, call.attempt(job).stop_reason) == (first.attempt_id, None)


def test_a_restarted_worker_offers_no_gpu_that_was_taken_while_it_was_away(call):
    call.register("a", 1)
    call.register("a", [fleet.DeviceReading("gpu", 0, "GPU-a-0", foreign=True)])
    call.queue()
    assert call.schedule() == []


def test_work_is_kept_for_a_worker_until_it_can_find_it_without_the_broker(call):
    call.register("a", 1)
    call.settings = call.settings.model_copy(update={"lease_seconds": 0, "resend_seconds": 60})
    job = call.queue()
    for _ in range(2):
        call.schedule(claim=False)
    assert call.states(job) == ["running"]
