import os
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.api.service import TOKEN, service
from tests.dashboard.browser import CHROMIUM, NO_CHROMIUM, chromium, sign_in

__all__ = ["service"]

PATIENCE_MS = 90_000


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        required = os.environ.get("HUBTUNE_TEST_REQUIRE_SERVERS") == "1"
        (pytest.fail if required else pytest.skip)(NO_CHROMIUM)
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as started:
        yield started


@pytest.fixture
def console():
    """The page's errors. A test that expects some takes them out."""
    return []


@pytest.fixture
def page(browser, console):
    """It fails its test on any error in the console, and on a request to any other host."""
    urls = set()
    with closing(browser.new_context(locale="en-US", reduced_motion="reduce")) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", lambda line: line.type == "error" and console.append(line.text))
        context.on("weberror", lambda raised: console.append(raised.error.stack))
        context.on("request", lambda request: urls.add(request.url))
        yield context.new_page()
    assert console == []
    assert {urlsplit(url).hostname for url in urls} <= {"127.0.0.1", None}


@pytest.fixture
def visit(service, page):
    """Opens a page of the dashboard, signed in, on an API with no worker."""
    sign_in(page, service.url, TOKEN)
    yield lambda path: page.goto(f"{service.url}/#{path}")
    page.close()  # Before the API stops, which it would report.
