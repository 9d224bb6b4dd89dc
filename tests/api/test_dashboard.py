import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.service import TOKEN


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        required = os.environ.get("HUBTUNE_TEST_REQUIRE_SERVERS") == "1"
        (pytest.fail if required else pytest.skip)("No chromium on PATH: apt-get install chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page()
        browser.close()


def test_a_curve_grows_with_no_reload(service, page):
    problems, requested = [], []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requested.append(request.url))
    page.goto(service.client.sign_in_link().url)
    expect(page.get_by_text("No jobs yet")).to_be_visible()

    name = "<b>roses</b> & tulips"
    job = service.submit(name=name)
    service.move(job, "queued", "running")
    service.measure(job, "train", "loss", {1: 2.0, 2: 1.5})
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    expect(page.get_by_label("loss by step: 2 points").locator("canvas")).to_be_visible()

    service.measure(job, "train", "loss", {3: 1.0})
    service.measure(job, "validation", "accuracy", {3: 0.875})
    service.succeed(job)
    expect(page.get_by_label("loss by step: 3 points")).to_be_visible()
    expect(page.get_by_label("accuracy by step: 1 points").locator("canvas")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Key").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    # A poll that crosses the sign-out is refused, which Chromium logs.
    assert [problem for problem in problems if "401" not in str(problem)] == []
    assert {url.startswith(service.url) for url in requested} == {True}
