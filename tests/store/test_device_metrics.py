from sqlalchemy import select

from hubtune.spec import JobSpec
from hubtune.store import fleet
from hubtune.store.lifecycle import attempts, jobs
from hubtune.store.lifecycle.booking import Booking
from hubtune.store.lifecycle.records import add_device_metrics
from hubtune.store.lifecycle.states import move
from hubtune.store.sql.tables import Metric
from hubtune.views import JobState
from tests.support.scripted_trainer import PLAN


def test_a_job_gets_the_readings_of_its_own_gpus_on_every_host(store, store_settings):
    with store.write() as session:
        for host, use in (("a", 0.25), ("b", 0.75)):
            gpus = [
                fleet.DeviceReading(
                    "gpu", index, f"{host}{index}", utilization=use, memory_used=2**33
                )
                for index in range(2)
            ]
            fleet.register(session, store_settings, host, host, host, gpus)
        started = []
        for bookings in (
            [Booking("a", devices=("gpu:0",)), Booking("b", devices=("gpu:1",))],
            [Booking("a", devices=("gpu:1",))],
        ):
            job = jobs.create(session, JobSpec(model="m", dataset="d"), owner="me")
            job.plan = PLAN
            move(session, job, JobState.QUEUED)
            started.append(attempts.start(session, job, bookings, store_settings))
    with store.write() as session:
        held = attempts.claim(session, started[0].members[0].id, "a", store_settings)
        add_device_metrics(held, 7)
        found = session.execute(select(Metric.split, Metric.name, Metric.step, Metric.value)).all()

    assert sorted(found) == [
        ("system", "memory_bytes/a/gpu:0", 7, 2**33),
        ("system", "memory_bytes/b/gpu:1", 7, 2**33),
        ("system", "utilization/a/gpu:0", 7, 0.25),
        ("system", "utilization/b/gpu:1", 7, 0.75),
    ]
