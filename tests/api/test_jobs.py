import json

import pytest

from tests.api.service import SPEC


def test_a_job_is_created_paused_resumed_cancelled_and_deleted(service):
    http = service.http
    created = http.post("/jobs", json=SPEC)
    assert (created.status_code, created.json()["state"]) == (201, "validating")
    path = created.headers["Location"]
    assert http.get(path).json()["owner"] == "admin"
    assert http.delete(path).status_code == 409
    assert http.post(f"{path}/pause").json()["state"] == "paused"
    assert http.post(f"{path}/resume").json()["state"] == "validating"
    assert http.post(f"{path}/resume").json()["error"]["code"] == "invalid_state"
    http.post(f"{path}/pause")
    assert http.post(f"{path}/resume", json={"gpus": 4}).json()["spec"]["gpus"] == 4
    assert http.post(f"{path}/cancel").json()["state"] == "cancelled"
    assert http.delete(path).status_code == 204
    for tail in (
        "",
        "/events",
        "/events/stream",
        "/metrics",
        "/logs",
        "/checkpoints",
        "/artifacts",
    ):
        reply = http.get(path + tail)
        assert (reply.status_code, reply.json()["error"]["code"]) == (404, "not_found")


def test_deleting_a_job_frees_its_files(service):
    job = service.submit()
    key = service.succeed(job)
    assert service.artifacts.exists(key)
    service.http.delete(f"/jobs/{job}")
    assert not service.artifacts.exists(key)


def test_an_idempotency_key_makes_one_job(service):
    headers = {"Idempotency-Key": "once"}
    first, again = (service.http.post("/jobs", json=SPEC, headers=headers) for _ in range(2))
    assert first.json()["id"] == again.json()["id"]
    other = service.http.post("/jobs", json=SPEC | {"gpus": 2}, headers=headers)
    assert (other.status_code, other.json()["error"]["code"]) == (409, "idempotency_conflict")


def test_a_job_starts_only_from_one_that_has_trained(service):
    trained, checked, unfinished = (service.submit(validate_only=n == 1) for n in range(3))
    service.succeed(trained)
    service.move(checked, "succeeded")
    for source, words in {trained[:8]: "whole id", checked: "checks", unfinished: "is val"}.items():
        for path in ("/jobs", "/jobs/check"):
            reply = service.http.post(path, json=SPEC | {"model": f"job://{source}"})
            assert (reply.status_code, reply.json()["error"]["param"]) == (422, "model")
            assert words in reply.text
    service.submit(model=f"job://{trained}")
    assert len(service.http.get("/jobs").json()["data"]) == 4


def test_the_list_pages_newest_first_and_filters(service):
    ids = [service.submit(tags=["even" if n % 2 == 0 else "odd", "all"]) for n in range(5)]
    service.move(ids[1], "queued")
    service.move(ids[2], "queued")

    def listed(**params):
        page = service.http.get("/jobs", params=params).json()
        return [ids.index(job["id"]) for job in page["data"]], page["has_more"]

    assert listed(limit=3) == ([4, 3, 2], True)
    assert listed(limit=2, after=ids[2]) == ([1, 0], False)
    assert listed(tag=["even", "all"]) == ([4, 2, 0], False)
    assert listed(state="queued") == ([2, 1], False)
    assert listed(owner="nobody") == ([], False)
    assert service.http.get(f"/jobs/{ids[2]}").json()["waiting"]["place"] == 2


def test_a_bad_spec_is_refused_by_field_with_the_near_name(service):
    cases = [
        ({"gpu": 2}, "gpu", "`gpus`"),
        ({"epochs": 2}, "epochs", "`hyperparameters.epochs`"),
        ({"hyperparameters": {"lr": 1}}, "hyperparameters.lr", "`hyperparameters.learning_rate`"),
        ({"hyperparameters": {"epochs": 0}}, "hyperparameters.epochs", "greater than or equal"),
        ({"hyperparameters": {"dropout": float("nan")}}, "hyperparameters.dropout", "finite"),
        ({"gpus": True}, "gpus", "not true or false"),
        ({"validation_dataset": 1.5}, "validation_dataset", "less than 1"),
        ({"columns": {"label": -1}}, "columns.label", "greater than or equal"),
        ({"name": "\ud800"}, "name", "unicode"),
        ({"model": None}, "model", "string"),
    ]
    for fields, param, words in cases:
        reply = service.http.post("/jobs", content=json.dumps(SPEC | fields))
        error = reply.json()["error"]
        assert (reply.status_code, error["param"]) == (422, param)
        assert words in f"{error['message']} {error['hint']}"
    assert service.http.get("/jobs").json()["data"] == []


def test_json_is_read_as_curl_and_windows_send_it(service):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        body = json.dumps(SPEC | {"name": "blümchen"}, ensure_ascii=False).encode(encoding)
        reply = service.http.post("/jobs", content=body, headers=form)
        assert reply.json()["spec"]["name"] == "blümchen"


def test_every_error_has_the_one_shape(service):
    def endless():
        yield from [b" " * 100_000] * 6

    for method, path, content, status in [
        ("POST", "/jobs", b"{", 422),
        ("POST", "/jobs", b"[]", 422),
        ("POST", "/jobs", b"", 422),
        ("POST", "/jobs", b'{"\\ud800": 1}', 422),
        ("POST", "/jobs", b"[" * 100_000, 422),
        ("POST", "/jobs", b" " * 600_000, 413),
        ("POST", "/jobs", endless(), 413),
        ("PUT", "/jobs", None, 405),
        ("GET", "/nowhere", None, 404),
        ("GET", "/static/nothing.js", None, 404),
        ("GET", "/jobs?state=done", None, 422),
        ("GET", "/jobs?after=unknown", None, 422),
        ("GET", "/jobs/a%00b", None, 422),
    ]:
        reply = service.http.request(method, path, content=content)
        assert reply.status_code == status, (path, reply.text)
        assert reply.json()["error"].keys() == {"code", "message", "param", "hint"}


@pytest.mark.parametrize("path", ["/jobs", "/healthz"])
def test_a_database_that_is_away_gives_503_until_it_is_back(service, path):
    home = service.settings.home
    service.app.state.services.scheduler.stop()
    service.database.close()
    away = home.rename(home.with_name("away"))
    reply = service.http.get(path)
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
    assert reply.headers["Retry-After"]
    away.rename(home)
    assert service.http.get(path).status_code == 200


def test_prometheus_counts_jobs_by_state(service):
    service.submit()
    assert 'hubtune_jobs{state="validating"} 1.0' in service.http.get("/metrics").text


def test_the_examples_in_the_api_docs_are_accepted(service):
    operation = service.anonymous.get("/openapi.json").json()["paths"]["/jobs"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"].values()
    assert {service.http.post("/jobs", json=each["value"]).status_code for each in examples} == {
        201
    }
