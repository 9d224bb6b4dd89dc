import re
from contextlib import closing
from datetime import UTC, datetime

from sqlalchemy import update

from hubtune.store import keys
from hubtune.store.sql import tables
from tests.api.service import SPEC, TOKEN, Service, settings_in


def test_every_route_but_health_needs_a_key(service):
    paths = service.anonymous.get("/openapi.json").json()["paths"]
    open_routes = {
        path
        for path, operations in paths.items()
        for method in operations
        for headers in ({}, {"Authorization": "Bearer wrong"})
        if service.anonymous.request(
            method, re.sub(r"{\w+}", "x", path), headers=headers, content=b"{"
        ).status_code
        != 401
    }
    assert open_routes == {"/healthz"}


def test_the_admin_key_is_made_once_kept_private_and_stored_hashed(tmp_path):
    settings = settings_in(tmp_path, token=None)
    with closing(Service(settings)) as service:
        key = settings.token_file.read_text().strip()
        service.stop()
        service.start()
        assert service.http.get("/jobs", headers={"Authorization": f"Bearer {key}"}).is_success
    assert settings.token_file.stat().st_mode & 0o777 == 0o600
    assert {key.encode() in path.read_bytes() for path in tmp_path.glob("hubtune.db*")} == {False}


def test_a_link_sets_a_cookie_that_needs_a_header_to_change_anything(service):
    browser = service.anonymous
    reply = browser.get(service.client.sign_in_link().url)
    cookie = reply.headers["Set-Cookie"]
    assert reply.status_code == 303
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    assert TOKEN not in cookie
    assert browser.get("/jobs").status_code == 200
    assert browser.post("/jobs", json=SPEC).status_code == 403
    dashboard = {"X-Hubtune-Dashboard": "1"}
    assert browser.post("/jobs", json=SPEC, headers=dashboard).status_code == 201
    assert "default-src 'none'" in browser.get("/").headers["Content-Security-Policy"]

    browser.delete("/sign-in", headers=dashboard)
    assert browser.get("/jobs", headers={"Cookie": cookie.split(";")[0]}).status_code == 401


def test_an_expired_link_signs_nobody_in(service):
    link = service.client.sign_in_link().url
    with service.database.write() as session:
        session.execute(update(tables.SignIn).values(expires_at=datetime(2020, 1, 1, tzinfo=UTC)))
    assert "Set-Cookie" not in service.anonymous.get(link).headers


def test_a_new_admin_key_ends_the_old_one_and_its_sign_ins(service):
    service.anonymous.get(service.client.sign_in_link().url)
    with service.database.write() as session:
        keys.set_admin_key(session, "another")
    assert service.http.get("/jobs").status_code == 401
    assert service.anonymous.get("/jobs").status_code == 401
    assert service.http.get("/jobs", headers={"Authorization": "Bearer another"}).is_success


def test_no_other_origin_is_allowed_to_send_the_header(service):
    asked = {
        "Origin": "http://127.0.0.1:1",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-hubtune-dashboard",
    }
    reply = service.anonymous.options("/jobs", headers=asked)
    assert not reply.is_success
    assert "Access-Control-Allow-Origin" not in reply.headers


def test_every_page_allows_only_the_servers_own_files(service):
    for path in ("/", "/docs", "/static/index.html", "/static/swagger/swagger-ui.css", "/jobs"):
        policy = service.http.get(path).headers["Content-Security-Policy"]
        sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
        assert sources <= {"'none'", "'self'", "'script'", "data:"}
        assert "frame-ancestors 'none'" in policy
