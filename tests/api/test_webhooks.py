"""Webhooks from a real API to a receiver on loopback, on SQLite and PostgreSQL."""

import base64
import json
import logging
import socket
import threading
import time
from contextlib import closing, suppress

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from hubtune.api.background.webhook_sender import MOST_FOR_A_RECEIVER, WebhookSender
from hubtune.store import webhooks
from hubtune.store.lifecycle.states import move
from hubtune.store.sql import tables
from hubtune.views import JobState
from tests.api.service import SPEC, Service, eventually, settings_in
from tests.support.web import Reply, WebServer, keep_to_loopback, redirect

QUICK = {"allow_hosts": ["127.0.0.1"], "schedule_seconds": 0.05, "webhook_backoff_seconds": 0.02}


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    keep_to_loopback(monkeypatch)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def api(request, tmp_path_factory):
    url = None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_server").new_database()
    settings = settings_in(tmp_path_factory.mktemp("home"), database_url=url, **QUICK)
    with closing(Service(settings)) as started:
        yield started


@pytest.fixture
def web(api):
    with WebServer() as server:
        server.hook = server.add_reply("/hook", Reply(204))
        yield server
        with api.database.write() as session:  # No retry may outlive its receiver's port.
            session.query(tables.Delivery).delete()


def types(web):
    return [json.loads(seen.body)["type"] for seen in web.requests]


def deliveries(api, job):
    return api.http.get(f"/jobs/{job}/webhooks").json()["data"]


def settled(api, job):
    eventually(lambda: all(each["state"] != "pending" for each in deliveries(api, job)))
    return deliveries(api, job)


def first_error(api, job):
    return eventually(lambda: deliveries(api, job)[0]["error"])


def verified(secret, seen):
    return Webhook(secret).verify(seen.body, dict(seen.headers))


def test_each_change_of_state_is_signed_retried_and_in_order(api, web):
    web.fail("/hook", Reply(500), Reply(404))
    job = api.submit(webhook_url=web.hook, name="blümchen")
    api.move(job, "queued", "running")
    api.succeed(job)

    assert [(each["tries"], each["status"]) for each in settled(api, job)] == [
        (3, 204),
        *[(1, 204)] * 3,
    ]
    assert types(web) == [*["job.validating"] * 3, "job.queued", "job.running", "job.succeeded"]
    ids = [seen.headers["webhook-id"] for seen in web.requests]
    assert (len(set(ids[:3])), len(set(ids))) == (1, 4)
    secret = api.http.get("/webhooks/secret").json()["secret"]
    *_, last = (verified(secret, seen)["data"] for seen in web.requests)
    assert (last["id"], last["name"], last["metrics"]["accuracy"]) == (job, "blümchen", 0.875)


def test_a_change_that_is_rolled_back_is_not_sent(api, web):
    job = api.submit(webhook_url=web.hook)
    with api.changing(job) as (session, row):
        move(session, row, JobState.QUEUED)
        session.flush()
        session.rollback()
    assert [each["type"] for each in settled(api, job)] == ["job.validating"]


def test_the_secret_before_a_rotation_still_verifies(api, web):
    oldest, old, new = (api.http.post("/webhooks/secret/rotate").json()["secret"] for _ in range(3))
    settled(api, api.submit(webhook_url=web.hook))
    [seen] = web.requests
    assert verified(old, seen) == verified(new, seen)
    with pytest.raises(WebhookVerificationError):
        verified(oldest, seen)


def test_retries_outlive_the_api_and_the_job(api, web):
    web.fail("/hook", Reply(503, headers={"Retry-After": "3000"}))
    job = api.submit(webhook_url=web.hook)
    assert "503" in first_error(api, job)
    api.http.post(f"/jobs/{job}/cancel")
    api.http.delete(f"/jobs/{job}").raise_for_status()
    api.stop()
    assert len(web.requests) == 1
    with api.database.write() as session:
        webhooks.retry(session, job)  # In place of the wait.
    api.database.close()
    api.start()

    def rows_left():
        with api.database.read() as session:
            return session.query(tables.Delivery).filter_by(job_id=job).count()

    eventually(lambda: not rows_left())
    assert types(web) == ["job.validating", "job.validating", "job.cancelled"]


def test_several_senders_send_each_message_once_and_in_order(api, web):
    others = [WebhookSender(api.database, api.settings) for _ in range(2)]
    for sender in others:
        sender.start()
    try:
        jobs = [api.submit(webhook_url=web.hook) for _ in range(6)]
        for job in jobs:
            api.move(job, "queued", "running", "cancelled")
        for job in jobs:
            settled(api, job)
    finally:
        for sender in others:
            sender.stop()
    sent = [json.loads(seen.body)["data"] for seen in web.requests]
    for job in jobs:
        assert [data["event_id"] for data in sent if data["id"] == job] == [1, 2, 3, 4]


def test_a_slow_receiver_holds_up_no_other(api, web):
    released = threading.Event()
    with WebServer() as slow:
        slow.routes["/"] = lambda seen: released.wait() and Reply(204)
        try:
            held = [api.submit(webhook_url=f"{slow.url}/") for _ in range(MOST_FOR_A_RECEIVER + 2)]
            eventually(lambda: len(slow.requests) == MOST_FOR_A_RECEIVER)
            assert settled(api, api.submit(webhook_url=web.hook))[0]["state"] == "delivered"
            assert len(slow.requests) == MOST_FOR_A_RECEIVER
        finally:
            released.set()
        assert {settled(api, job)[0]["state"] for job in held} == {"delivered"}


def test_a_redirect_is_not_followed(api, web):
    job = api.submit(webhook_url=web.add_reply("/old", redirect(web.hook, 307)))
    assert "Redirects are not followed" in first_error(api, job)
    assert web.requests_for("/hook") == []


def test_a_receiver_that_is_gone_gets_no_more_until_asked(api, web):
    web.fail("/hook", Reply(410))
    job = api.submit(webhook_url=web.hook)
    settled(api, job)
    api.move(job, "queued")
    assert [(each["state"], each["status"]) for each in deliveries(api, job)] == [("failed", 410)]
    assert api.http.post(f"/jobs/{job}/webhooks/retry").status_code == 204
    assert settled(api, job)[0]["state"] == "delivered"


def test_credentials_reach_the_receiver_and_nothing_else(api, web, caplog):
    caplog.set_level(logging.INFO)
    web.fail("/hook", Reply(500, headers={"Retry-After": "3000"}))
    job = api.submit(webhook_url=f"http://me:hush%40@{web.host}/hook?token=hush")
    first_error(api, job)
    [seen] = web.requests
    assert seen.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hush@').decode()}"
    assert seen.query == {"token": "hush"}
    shown = [api.http.get(f"/jobs/{job}/{part}").text for part in ("events", "logs", "webhooks")]
    assert "hush" not in "".join([*shown, seen.body.decode(), caplog.text])


def test_a_sender_that_died_is_replaced_and_can_record_nothing(api, web):
    web.fail("/hook", Reply(503, headers={"Retry-After": "3000"}))
    job = api.submit(webhook_url=web.hook)
    first_error(api, job)
    with api.database.write() as session:
        webhooks.retry(session, job)
        claimed = webhooks.claim_next(session, [], lease_seconds=0.2)
    assert settled(api, job)[0]["tries"] == 3
    with api.database.write() as session:
        webhooks.record(session, claimed, webhooks.TryResult(500, "Late."), api.settings)
    assert deliveries(api, job)[0]["state"] == "delivered"


def test_only_allowed_addresses_are_reached(service):
    with WebServer() as web:
        for url, code in [
            (f"http://me:hush@{web.host}/", "host_not_allowed"),
            (f"http://LOCALHOST.:{web.port}/", "host_not_allowed"),
            (f"http://[::ffff:127.0.0.1]:{web.port}/", "host_not_allowed"),
            (f"{web.host}/hush", "invalid_uri"),
            (f"ftp://{web.host}/", "invalid_uri"),
            (f"http://me:hush/@{web.host}/", "invalid_uri"),
            ("http://[hush/", "invalid_uri"),
            ("http://a..test/", "invalid_uri"),
        ]:
            for path in ("/jobs", "/jobs/check"):
                reply = service.http.post(path, json=SPEC | {"webhook_url": url})
                error = reply.json()["error"]
                assert (error["code"], error["param"]) == (code, "webhook_url"), url
                assert "hush" not in reply.text
        job = service.submit(webhook_url=f"http://public-looking.test:{web.port}/")
        assert "HUBTUNE_ALLOW_HOSTS" in first_error(service, job)
        assert web.requests == []


def test_an_answer_that_never_ends_times_out_and_is_given_up(tmp_path):
    def trickle(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nEndless: ")
            while True:
                connection.sendall(b"a")
                time.sleep(0.05)

    limits = {"webhook_timeout_seconds": 1, "webhook_give_up_seconds": 0}
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        closing(Service(settings_in(tmp_path, **QUICK, **limits))) as api,
    ):
        threading.Thread(target=trickle, args=[listener], daemon=True).start()
        job = api.submit(webhook_url=f"http://127.0.0.1:{listener.getsockname()[1]}/")
        [delivery] = settled(api, job)
    assert delivery["state"] == "failed"
    assert "within 1 s" in delivery["error"]
