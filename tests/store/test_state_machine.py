"""Any sequence of calls by users, workers and the scheduler, on the real store."""

from contextlib import suppress
from itertools import pairwise

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import delete, select, update

from hubtune.errors import Conflict, NotFound
from hubtune.spec import JobSpec
from hubtune.store import fleet
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import attempts, jobs
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Allocation, Attempt, Event, Job, Member, Work, Worker
from tests.support.scripted_trainer import PLAN
from tests.support.store_calls import StoreCalls

# Written out again, so that a slip in the store's own table shows.
LEGAL = {
    "validating": "queued paused succeeded failed cancelled",
    "queued": "running paused cancelled",
    "running": "queued paused succeeded failed cancelled",
    "paused": "validating queued cancelled",
    "failed": "validating queued",
    "succeeded": "",
    "cancelled": "",
}
picks = st.integers(0, 5)
names = st.sampled_from("ab")
fields = st.fixed_dictionaries({"gpus": st.integers(0, 4), "priority": st.integers(0, 2)})


class Store(RuleBasedStateMachine):
    def __init__(self, call, moves):
        super().__init__()
        self.call, self.moves = call, moves
        self.jobs, self.members = [], []
        for table in (Job, Allocation, Worker):
            call(lambda session, table=table: session.execute(delete(table)))
        for name in "ab":
            call.register(name, 2)

    @initialize(some=st.lists(fields, min_size=2, max_size=3))
    def begin(self, some):
        self.jobs += [self.call.queue(**each) for each in some[1:]]
        self.submit(some[0], validate_only=False)

    @rule(fields=fields, validate_only=st.booleans())
    def submit(self, fields, validate_only):
        spec = JobSpec(model="m", dataset="d", validate_only=validate_only, **fields)
        self.jobs.append(self.call(jobs.create, spec, owner="me").id)
        self.schedule(claim=True)

    @rule(claim=st.booleans())
    def schedule(self, claim):
        self.members += self.call.schedule(claim)

    @rule(pick=picks, action=st.sampled_from([jobs.pause, jobs.resume, jobs.cancel, jobs.delete]))
    def act(self, pick, action):
        with suppress(Conflict, NotFound):
            self.call(action, self.jobs[pick % len(self.jobs)])

    @rule(pick=picks, gpus=st.integers(0, 3))
    def pause_and_resume(self, pick, gpus):
        self.act(pick, jobs.pause)
        self.act(pick, lambda session, job: jobs.resume(session, job, gpus))

    @rule(pick=picks, reason=st.just(EndReason.SUCCEEDED) | st.sampled_from(EndReason))
    def report(self, pick, reason):
        """As a worker does, also one that was fenced long ago. No Conflict may come of it."""
        member = self.members[-1 - pick % len(self.members)]

        def finish(session):
            with suppress(attempts.Fenced):
                held = attempts.hold(session, member.id)
                if reason is EndReason.SUCCEEDED:
                    held.job.plan = PLAN
                attempts.end(session, held.job, held.attempt, reason, None, self.call.settings)
            attempts.release(session, member.id)

        self.call(finish)

    @rule(pick=picks)
    def export_apart(self, pick):
        member = self.members[-1 - pick % len(self.members)]
        if member.devices and not member.rank:
            with suppress(attempts.Fenced):
                self.call(lambda session: attempts.free_devices(attempts.hold(session, member.id)))

    @rule(name=names)
    def lose_leases(self, name):
        lost = update(Member).where(Member.worker == name)
        self.call(lambda session: session.execute(lost.values(lease_expires_at=now(session))))
        self.schedule(claim=True)

    @rule(name=names, action=st.sampled_from([fleet.drain, fleet.enable, None]))
    def drain_enable_or_restart(self, name, action):
        self.call(action, name) if action else self.call.register(name, 2)

    @invariant()
    def every_move_was_legal_and_the_rows_agree(self):
        with self.call.database.read() as session:
            rows = {t: session.scalars(select(t)).all() for t in (Job, Attempt, Allocation)}
            events = session.scalars(select(Event).order_by(Event.id)).all()
        for job in rows[Job]:
            own = [event for event in events if event.job_id == job.id]
            assert [event.id for event in own] == list(range(1, job.event_count + 1))
            states = [event.data["state"] for event in own if event.type == "state"]
            assert (states[0], states[-1]) == ("validating", job.state)
            assert all(after in LEGAL[before].split() for before, after in pairwise(states))
            self.moves.update(pairwise(states))
            assert bool(job.finished_at) == job.state.ended
            live = [a.work for a in rows[Attempt] if a.job_id == job.id and not a.ended_at]
            allowed = {"running": [[Work.TRAIN]], "validating": [[], [Work.VALIDATE]]}
            assert live in allowed.get(job.state, [[]])

        members = [
            member
            for attempt in rows[Attempt]
            for member in attempt.members[bool(attempt.freed_at) :]
            if not member.released_at
        ]
        jobs_left = {job.id for job in rows[Job]}
        assert sorted((m.worker, d, m.id) for m in members for d in m.devices) == sorted(
            (a.worker, a.device, a.member_id) for a in rows[Allocation] if a.job_id in jobs_left
        )


def test_no_sequence_of_calls_makes_an_illegal_move(store, store_settings):
    quick = {"retry_backoff_seconds": 0, "max_attempts_without_progress": 2, "resend_seconds": 3600}
    call, moves = StoreCalls(store, store_settings.model_copy(update=quick)), set()
    run_state_machine_as_test(
        lambda: Store(call, moves),
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=6 if store_settings.database_url else 14,
            stateful_step_count=25,
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert len(moves) >= 8, "The sequences reached too little to show anything."
