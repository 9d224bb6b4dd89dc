import re

from playwright.sync_api import expect

from hubtune.scheduling.passes import run_pass
from tests.api.service import TOKEN, eventually
from tests.dashboard.browser import sign_in
from tests.dashboard.jobs import add_worker, finished_job


def test_signing_in_leaves_the_key_nowhere_and_keeps_the_address(service, page, console):
    page.goto(f"{service.url}/#/workers")
    key = page.get_by_label("Key")
    key.fill("wrong")
    key.press("Enter")
    expect(key).to_have_accessible_description(re.compile("This key is unknown"))
    assert "401" in console.pop()

    key.fill(f" {TOKEN} ")
    key.press("Enter")
    expect(page.get_by_text("No workers yet")).to_be_visible()
    assert page.evaluate("document.cookie") == ""
    assert TOKEN not in str(page.context.storage_state())

    page.get_by_role("button", name="Sign out").click()
    expect(key).to_be_visible()
    eventually(lambda: page.context.cookies() == [])


def test_a_page_offers_only_what_the_key_may_do(service, page):
    job = service.submit(name="the admin's")
    for role, may_submit, may_cancel in (("viewer", 0, 0), ("member", 1, 0), ("admin", 1, 1)):
        key = service.http.post("/keys", json={"name": "ana", "role": role}).json()
        sign_in(page, service.url, key["secret"])
        page.goto(service.url)
        page.get_by_role("link", name="the admin's").wait_for()
        assert page.get_by_role("link", name="New job").count() == may_submit
        page.goto(f"{service.url}/#/jobs/{job}")
        page.get_by_role("heading", name="the admin's").wait_for()
        assert page.get_by_role("button", name="Cancel").count() == may_cancel


def test_the_list_filters_and_says_why_a_job_waits(service, page):
    finished_job(service, name="done", tags=["sweep"])
    service.move(service.submit(name="waits"), "queued")
    page.goto(service.client.sign_in_link().url)
    names = page.locator("a.name")
    expect(names).to_have_text(["waits", "done"])
    expect(page.get_by_role("row", name="waits")).to_contain_text(re.compile("Place 1 .*worker"))
    expect(page.get_by_role("row", name="done")).to_contain_text("0.25Loss")

    page.get_by_label("State").select_option("Queued")
    expect(names).to_have_text(["waits"])
    page.reload()
    page.get_by_role("searchbox", name="Tag").fill("sweep")
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_a_job_is_paused_resumed_cancelled_and_deleted(service, page, visit):
    job = service.submit()
    visit(f"/jobs/{job}")

    def press(*names):
        for name in names:
            page.get_by_role("button", name=name, exact=True).press("Enter")

    press("Pause")
    expect(page.locator(".badge")).to_have_text("Paused")
    press("Resume")
    page.get_by_label("GPUs").fill("4")
    press("Resume job")
    expect(page.locator(".badge")).to_have_text("Validating")
    assert service.http.get(f"/jobs/{job}").json()["spec"]["gpus"] == 4
    press("Cancel", "Cancel job")
    expect(page.locator(".badge")).to_have_text("Cancelled")
    methods = []
    page.on("request", lambda request: job in request.url and methods.append(request.method))
    press("Delete", "Delete job")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    assert methods[-1] == "DELETE"


def test_a_log_shows_its_end_and_earlier_lines_on_request(service, page, visit):
    job = service.submit()
    service.log(job, *(f"line {number}" for number in range(600)))
    visit(f"/jobs/{job}/logs")
    expect(page.get_by_text("line 599")).to_be_in_viewport()
    service.log(job, "line 600")
    expect(page.get_by_text("line 600")).to_be_in_viewport()
    page.get_by_role("button", name="Show earlier lines (100)").click()
    expect(page.get_by_role("log").locator("span")).to_have_text([f"line {n}" for n in range(601)])


def test_a_worker_shows_its_gpus_and_drains(service, page, visit):
    add_worker(service)
    visit("/workers")
    expect(page.locator(".device")).to_have_text("gpu:0 A100FreeUse50%Memory10 GiB of 40 GiB")
    page.get_by_role("button", name="Drain").click()
    expect(page.locator(".badge")).to_have_text("Draining")


def test_a_worker_shows_the_job_that_it_validates(service, page, visit):
    add_worker(service)
    service.submit(name="tickets")
    with service.database.write() as session:
        run_pass(session, service.settings)
    visit("/workers")
    expect(page.get_by_text("Without a device")).to_have_text("Without a device: tickets")


def test_no_page_is_wider_than_a_phone(service, page, visit):
    long = "long_" * 39
    classes = [f"{long}{number}" for number in range(20)]
    job = finished_job(service, classes, long, name=long, tags=[long])
    service.log(job, long)
    add_worker(service, long[:60])
    page.set_viewport_size({"width": 360, "height": 700})
    drawn_by = {
        "/": "a.name",
        "/workers": ".device",
        f"/new?from={job}": "details[open]",
        f"/compare?job={job}&job={finished_job(service)}": "canvas",
        f"/jobs/{job}/overview": "canvas",
        f"/jobs/{job}/evaluation": ".mistakes",
        f"/jobs/{job}/use": ".code",
        f"/jobs/{job}/data": "table",
        f"/jobs/{job}/logs": ".log span",
        f"/jobs/{job}/details": "dl",
    }
    widths = {}
    for path, selector in drawn_by.items():
        visit(path)
        page.locator(selector).first.wait_for()
        widths[path] = page.evaluate("document.documentElement.scrollWidth")
    assert widths == dict.fromkeys(drawn_by, 360)


def test_the_theme_follows_the_system_until_one_is_chosen(page, visit):
    page.emulate_media(color_scheme="dark")
    visit("/")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_label("Dark theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_the_api_docs_submit_a_job_with_the_cookie(service, page, visit):
    page.goto(f"{service.url}/docs#/Jobs/create_job")
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{service.url}/jobs") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.status == 201
    expect(page.locator(".live-responses-table")).to_contain_text("validating")
