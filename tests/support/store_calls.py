"""The store's calls as the API and the workers make them, with no process behind them."""

from sqlalchemy import select

from hubtune.scheduling.passes import run_pass
from hubtune.spec import JobSpec
from hubtune.store import fleet, queries
from hubtune.store.end_reasons import EndReason
from hubtune.store.lifecycle import attempts, jobs
from hubtune.store.lifecycle.states import lock_job, move
from hubtune.views import JobState
from tests.support.scripted_trainer import PLAN


class StoreCalls:
    def __init__(self, database, settings):
        self.database = database
        self.settings = settings.model_copy(update={"lease_seconds": 3600})

    def __call__(self, function, *arguments, **options):
        with self.database.write() as session:
            return function(session, *arguments, **options)

    def rows(self, table):
        return self(lambda session: session.scalars(select(table)).unique().all())

    def register(self, name, devices):
        """`devices` are readings, or a number of GPUs."""
        if isinstance(devices, int):
            devices = [fleet.DeviceReading("gpu", n, f"GPU-{name}-{n}") for n in range(devices)]
        self(fleet.register, self.settings, name, name, name, devices)

    def queue(self, key_id=None, **fields):
        def add(session):
            spec = JobSpec(model="m", dataset="d", **fields)
            job = jobs.create(session, spec, owner="me", key_id=key_id)
            job.plan = PLAN
            move(session, job, JobState.QUEUED)
            return job.id

        return self(add)

    def schedule(self, claim=True):
        members = self(run_pass, self.settings)
        for member in members if claim else ():
            self(attempts.claim, member.id, member.worker, self.settings)
        return members

    def attempt(self, job_id):
        return self(lambda session: attempts.live_attempt(session, lock_job(session, job_id)))

    def end(self, job_id, reason=EndReason.SUCCEEDED, release=True):
        def end(session):
            job = lock_job(session, job_id)
            attempt = attempts.live_attempt(session, job)
            attempts.end(session, job, attempt, reason, None, self.settings)
            for member in attempt.members if release else ():
                attempts.release(session, member.id)

        self(end)

    def view(self, job_id):
        with self.database.read() as session:
            return queries.job(session, job_id)

    def states(self, *job_ids):
        return [self.view(job_id).state for job_id in job_ids]
