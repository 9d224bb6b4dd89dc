import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import pytest
from sqlalchemy import select, update

from hubtune.errors import Conflict, Refusal
from hubtune.scheduling.passes import run_pass
from hubtune.spec import JobSpec
from hubtune.store import fleet
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import attempts, jobs
from hubtune.store.lifecycle.states import MOVES, lock_job, move
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Allocation, Event, Job, Member
from hubtune.views import JobState
from tests.support.scripted_trainer import PLAN

SPEC = JobSpec(model="m", dataset="d")
GPUS = [fleet.DeviceReading("gpu", index, f"GPU-{index}") for index in range(4)]


@pytest.fixture
def call(store, store_settings):
    def in_transaction(function, *arguments, **options):
        with store.write() as session:
            return function(session, *arguments, **options)

    in_transaction(fleet.register, store_settings, "a", "one", "127.0.0.1", GPUS)
    return in_transaction


def queued(session):
    job = jobs.create(session, SPEC, owner="me")
    job.plan = PLAN
    move(session, job, JobState.QUEUED)
    return job.id


def rows(session, table):
    return session.scalars(select(table)).all()


def test_racing_requests_with_one_key_make_one_job(call):
    with ThreadPoolExecutor(4) as pool:
        made = pool.map(lambda _: call(jobs.create, SPEC, owner="me", idempotency_key="k"), "1234")
    assert len({job.id for job in made}) == 1
    with pytest.raises(Conflict):
        call(jobs.create, JobSpec(model="x", dataset="d"), owner="me", idempotency_key="k")


def test_racing_schedulers_give_out_each_device_once(call, store_settings):
    ids = [call(queued) for _ in range(10)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: call(run_pass, store_settings), range(8)))
    assert {allocation.job_id for allocation in call(rows, Allocation)} == set(ids[:4])
    assert len(call(rows, Member)) == 4


def test_a_lost_lease_fences_the_worker_but_keeps_its_devices(call, store_settings):
    job = call(queued)
    [member] = call(run_pass, store_settings)
    call(attempts.claim, member.id, "a", store_settings)
    with pytest.raises(attempts.Fenced):
        call(attempts.claim, member.id, "a", store_settings)
    orders = call(fleet.heartbeat, store_settings, "a", "one", GPUS, [member.id])
    assert orders.live == {member.id: None}

    call(lambda session: session.execute(update(Member).values(lease_expires_at=now(session))))
    call(run_pass, store_settings)
    assert call(lock_job, job).state is JobState.QUEUED
    with pytest.raises(attempts.Fenced):
        call(attempts.hold, member.id)
    assert call(fleet.heartbeat, store_settings, "a", "one", GPUS, [member.id]).live == {}
    assert len(call(rows, Allocation)) == 1
    call(attempts.release, member.id)
    assert call(rows, Allocation) == []


@pytest.mark.parametrize(("name", "cause"), [("a", "Another worker named"), ("b", "GPU-")])
def test_two_workers_share_neither_a_name_nor_a_gpu(call, store_settings, name, cause):
    with pytest.raises(Refusal, match=cause):
        call(fleet.register, store_settings, name, "two", "127.0.0.1", GPUS)


def test_no_sequence_of_calls_makes_an_illegal_move_or_leaks_a_device(call, store_settings):
    settings = store_settings.model_copy(update={"retry_backoff_seconds": 0})
    chance = random.Random(0)

    def run_and_end(session, job_id):
        job = lock_job(session, job_id)
        if attempt := attempts.live_attempt(session, job):
            attempts.claim(session, attempt.members[0].id, "a", settings)
            job.plan = PLAN
            attempts.end(session, job, attempt, chance.choice(list(EndReason)), None, settings)
            attempts.release(session, attempt.members[0].id)

    for _ in range(8):
        job = call(jobs.create, SPEC, owner="me").id
        for action in [*chance.choices([jobs.pause, jobs.resume, run_and_end], k=10), jobs.cancel]:
            call(run_pass, settings)
            with suppress(Conflict):
                call(action, job)

    events = sorted(call(rows, Event), key=lambda event: event.id)
    for job in call(rows, Job):
        own = [event for event in events if event.job_id == job.id]
        assert [event.id for event in own] == list(range(1, job.event_count + 1))
        states = [event.data["state"] for event in own if event.type == "state"]
        assert all(after in MOVES[before] for before, after in pairwise(states))
        assert states[-1] == job.state
        assert job.state.ended
    assert call(rows, Allocation) == []
