"""The races and crashes that are too narrow to aim at from outside a process."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from hubtune.events import Checkpointed
from hubtune.spec import JobSpec
from hubtune.store import fleet
from hubtune.store.end_reasons import EndReason
from hubtune.store.files import orphans
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.lifecycle import attempts, device_faults, jobs, records
from hubtune.store.lifecycle.booking import Booking
from hubtune.store.lifecycle.states import lock_job, move
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Attempt, Device
from hubtune.views import JobState
from tests.support.scripted_trainer import PLAN

DEVICES = [fleet.DeviceReading("cpu", 0)]


class Service:
    """The store's calls, as the API and the workers `a` and `b` make them."""

    def __init__(self, database, settings, folder):
        self.database, self.folder = database, folder
        self.settings = settings.model_copy(update={"max_failed_jobs_per_device": 1})
        self.artifacts = ArtifactStore(str(folder / "artifacts"))
        for name in "ab":
            self.call(fleet.register, self.settings, name, name, name, DEVICES)
        with database.write() as session:
            job = jobs.create(session, JobSpec(model="m", dataset="d"), owner="me")
            job.plan, self.job_id = PLAN, job.id
            move(session, job, JobState.QUEUED)

    def call(self, function, *arguments):
        with self.database.write() as session:
            return function(session, *arguments)

    @property
    def job(self):
        return self.call(lock_job, self.job_id)

    def start(self, worker="a", *, claim=True):
        with self.database.write() as session:
            bookings = [Booking(worker, devices=("cpu:0",))]
            attempt = attempts.start(
                session, lock_job(session, self.job_id), bookings, self.settings
            )
        self.member = attempt.members[0].id
        if claim:
            self.call(attempts.claim, self.member, worker, self.settings)

    def write(self, function, *arguments):
        return self.call(lambda session: function(attempts.hold(session, self.member), *arguments))

    def end(self, reason, *, release=True):
        self.write(lambda h: attempts.end(h.session, h.job, h.attempt, reason, None, self.settings))
        if release:
            self.call(attempts.release, self.member)

    def upload(self, name):
        folder = f"jobs/{self.job_id}/{self.member}/{name}"
        self.write(lambda held: orphans.mark(held.session, folder, writer=self.member))
        (path := self.folder / name).write_text(name)
        return self.artifacts.put(f"{folder}/{name}", path)

    def checkpoint(self, step):
        event = Checkpointed(path="x", step=step, phase="tune", metrics={}, best=False)
        self.write(records.add_checkpoint, event, self.upload(str(step)))

    def files_after_a_sweep(self):
        orphans.sweep(self.database, self.artifacts)
        return {path.name for path in (self.folder / "artifacts").rglob("*") if path.is_file()}


@pytest.fixture
def service(store, store_settings, tmp_path):
    return Service(store, store_settings, tmp_path)


def test_a_file_with_no_row_is_swept_once_its_writer_has_left(service):
    service.start()
    for step in (1, 2, 3):
        service.checkpoint(step)
    service.upload("no-row")
    assert service.files_after_a_sweep() == {"2", "3", "no-row"}
    service.end(EndReason.WORKER_LOST, release=False)
    assert service.files_after_a_sweep() == {"2", "3", "no-row"}
    service.call(attempts.release, service.member)
    assert service.files_after_a_sweep() == {"2", "3"}

    service.call(jobs.cancel, service.job_id)
    service.call(jobs.delete, service.job_id)
    assert service.files_after_a_sweep() == set()


def test_the_files_of_a_host_that_never_returns_are_swept(service):
    service.start()
    service.upload("no-row")
    service.end(EndReason.WORKER_LOST, release=False)
    service.call(lambda s: s.execute(update(Attempt).values(ended_at=now(s) - timedelta(hours=2))))
    assert service.files_after_a_sweep() == set()


def test_only_getting_further_than_ever_resets_the_count_of_failures(service):
    service.start()
    service.checkpoint(4)
    service.end(EndReason.TRAINER_CRASHED)
    service.start()
    service.write(records.drop_starting_checkpoint)
    service.end(EndReason.CHECKPOINT_DAMAGED)
    service.start()
    service.checkpoint(4)
    assert service.job.failures == 2
    service.checkpoint(5)
    assert service.job.failures == 0


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        (EndReason.SUCCEEDED, "succeeded"),
        (EndReason.JOB_FAULT, "failed"),
        (EndReason.WORKER_LOST, "paused"),
        (EndReason.PREEMPTED, "paused"),
    ],
)
def test_a_pause_holds_unless_the_job_ends_first(service, reason, state):
    service.start()
    service.call(jobs.pause, service.job_id)
    service.write(records.ask_to_stop, EndReason.WORKER_STOPPED)
    service.end(reason)
    assert service.job.state == state


def test_an_attempt_cannot_finish_after_its_job_is_cancelled(service):
    service.start()
    service.upload("export")
    service.call(jobs.cancel, service.job_id)
    with pytest.raises(attempts.Fenced):
        service.end(EndReason.SUCCEEDED)
    service.call(attempts.release, service.member)
    assert (service.job.state, service.files_after_a_sweep()) == ("cancelled", set())


def test_a_job_that_fails_on_two_workers_counts_against_only_one(service):
    for worker in "ab":
        service.start(worker)
        service.write(device_faults.blame, service.settings)
        service.end(EndReason.TRAINER_CRASHED)
    aside = select(Device.worker).where(Device.set_aside)
    assert service.call(lambda session: session.scalars(aside).all()) == ["a"]


def test_a_worker_hears_of_a_member_that_it_claimed_and_is_not_running(service):
    service.start()
    service.end(EndReason.WORKER_LOST, release=False)
    for running, unattended in ([service.member], []), ([], [service.member]):
        orders = service.call(fleet.heartbeat, service.settings, "a", "a", DEVICES, running)
        assert (orders.live, orders.unattended) == ({}, unattended)


def test_a_worker_that_leaves_hands_back_work_that_it_never_took(service):
    service.start(claim=False)
    service.call(fleet.sign_off, "a", "a")
    assert (service.job.state, service.job.failures) == ("queued", 0)
