import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hubtune
from hubtune.errors import ErrorInfo
from hubtune.sdk.connection import MAX_RETRIES, Connection
from tests.api.service import SPEC, eventually
from tests.sdk.relay import cut_after
from tests.support.cluster import TOKEN, running_cluster, scripted_spec


@pytest.fixture(autouse=True)
def brief_pauses(monkeypatch):
    monkeypatch.setattr("hubtune.sdk.connection.FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("hubtune.sdk.connection.LONGEST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr("hubtune.sdk.job.POLL_SECONDS", 0.05)
    monkeypatch.setattr("hubtune.sdk.followed.POLL_SECONDS", 0.05)


@pytest.fixture
def unanswered(monkeypatch):
    """The thread of each request that has met no server."""
    threads, send = [], Connection.send

    def counting(*arguments, **options):
        try:
            return send(*arguments, **options)
        except hubtune.Unavailable:
            threads.append(threading.get_ident())
            raise

    monkeypatch.setattr(Connection, "send", counting)
    return threads


def test_wait_raises_the_cause(service):
    job = service.client.jobs.create(**SPEC)
    with pytest.raises(TimeoutError):
        job.wait(timeout=0)
    service.move(job.id, "failed", error=ErrorInfo(code="too_few_classes", message="One class."))
    with pytest.raises(hubtune.JobFailed, match="One class") as failed:
        job.wait()
    assert (failed.value.code, job.state) == ("too_few_classes", "failed")
    with pytest.raises(hubtune.JobFailed, match="cancelled"):
        service.client.jobs.create(**SPEC).cancel().wait()


def test_waiting_and_following_carry_on_through_a_killed_api(request, unanswered, tmp_path):
    gate = tmp_path / "gate"
    with (
        running_cluster(request, "embedded") as cluster,
        hubtune.Client(cluster.url, TOKEN) as client,
        ThreadPoolExecutor() as pool,
    ):
        spec = scripted_spec(cluster.folder / "data", {"gates": {"4": str(gate)}})
        job = client.jobs.create(**{name: f"file://{path}" for name, path in spec.items()})
        events, logs = job.events(follow=True), job.logs(follow=True)
        first_event, first_line = next(events), next(logs)
        followers = [pool.submit(list, events), pool.submit(list, logs)]
        waiting = pool.submit(client.jobs.get(job.id).wait, 120)
        cluster.wait_for(gate.with_suffix(".reached").exists)

        cluster.services["api"].kill()
        gate.touch()
        # Each of the three has outlasted the retries of an ordinary request.
        eventually(lambda: sum(unanswered.count(t) > MAX_RETRIES + 1 for t in {*unanswered}) == 3)
        cluster.services["api"].start()

        assert waiting.result().result.metrics == {"loss": 0.5}
        assert [first_event, *followers[0].result()] == [*job.events()]
        assert [first_line, *followers[1].result()] == [*job.logs()]


def test_a_stream_that_breaks_inside_an_event_gives_it_once(service, relay):
    job = relay.client.jobs.create(**SPEC)
    stream = f"/jobs/{job.id}/events/stream"
    service.move(job.id, "queued", "running")

    def end_once_read(reply):
        relay.rewrite = lambda same: same
        service.succeed(job.id)
        return reply

    def cut_in_the_third(reply):
        return cut_after(reply.body.rindex(b"running"))(reply)

    relay.rewrite = end_once_read
    relay.spoil(stream, cut_in_the_third)
    assert [event.id for event in job.events(follow=True)] == [1, 2, 3, 4]
    assert len(relay.requests_for(stream)) == 1


def test_a_timeout_holds_while_the_server_is_away(relay):
    job = relay.client.jobs.create(**SPEC)
    relay.stop()
    with pytest.raises(TimeoutError, match="No answer"):
        job.wait(timeout=0.1)
